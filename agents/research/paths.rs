//! What a file's path says about it. Paths are relative to the workspace.

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn extension(path: &str) -> &str {
    name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// A pattern for many words. Unlike a list in `matches!`, rustfmt leaves it dense.
macro_rules! one_of {
    ($word:expr; $($option:literal)*) => { matches!($word, $($option)|*) };
}
pub(super) use one_of;

pub fn is_source(path: &str) -> bool {
    one_of!(extension(path);
        "rs" "py" "pyi" "js" "jsx" "mjs" "cjs" "ts" "tsx" "mts" "go" "java" "kt" "kts" "scala" "c"
        "h" "cc" "cpp" "cxx" "hh" "hpp" "cs" "fs" "swift" "m" "mm" "rb" "php" "pl" "pm" "lua" "sh"
        "bash" "zsh" "ps1" "zig" "dart" "ex" "exs" "erl" "hs" "ml" "clj" "el" "jl" "r" "nim" "sql"
        "vue" "svelte" "proto" "groovy" "tf" "sol")
}

pub fn is_prose(path: &str) -> bool {
    one_of!(extension(path); "md" "mdx" "markdown" "rst" "adoc" "org" "tex")
}

pub fn is_front_page(path: &str) -> bool {
    one_of!(name(path); "lib.rs" "mod.rs" "__init__.py" "index.js" "index.ts" "doc.go")
}

/// Version control, and the places where tools keep credentials.
pub fn is_private_folder(name: &str) -> bool {
    one_of!(name; ".git" ".hg" ".svn" ".jj" ".ssh" ".gnupg" ".aws" ".azure" ".kube" ".secrets"
        ".password-store")
}

pub fn is_secret(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let name = name(&path);
    if name.starts_with(".env") {
        return true;
    }
    if is_source(name) || is_prose(name) {
        return false;
    }
    let in_secrets_folder = path.rsplit('/').skip(1).any(|folder| folder == "secrets");
    // Each dotted part counts, so that `prod.env.bak` and `server.key.old` are caught.
    let by_extension = name.split('.').skip(1).any(|part| {
        one_of!(part; "env" "pem" "key" "p8" "p12" "pfx" "jks" "keystore" "ppk" "gpg" "kdbx" "tfvars"
            "tfstate" "ovpn" "npmrc" "netrc" "pypirc" "pgpass" "htpasswd" "dockercfg" "s3cfg" "boto"
            "token")
    });
    let by_word = name.split(['.', '-', '_']).any(|word| {
        one_of!(word; "secret" "secrets" "credential" "credentials" "passwords" "kubeconfig" "netrc")
    });
    let by_start = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "service-account"]
        .iter()
        .any(|start| name.starts_with(start));
    let by_name = one_of!(name; "auth.json" "token" "token.json" "token.txt" "password" "password.txt"
        ".vault-token" ".my.cnf" ".yarnrc.yml" ".dev.vars" ".bash_history" ".zsh_history");
    in_secrets_folder
        || by_extension
        || by_word
        || by_start
        || by_name
        || path.ends_with(".docker/config.json")
}

/// Lock files, bundles and pictures: text, but not written by anyone.
pub fn is_generated(path: &str) -> bool {
    one_of!(extension(path); "lock" "lockb" "map" "svg")
        || ["-lock.json", "-lock.yaml", "-shrinkwrap.json", "go.sum", ".min.js", ".min.css"]
            .iter()
            .any(|end| path.ends_with(end))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Source,
    Test,
    Example,
    Docs,
    History,
    Data,
    Vendored,
    Other,
}

impl Role {
    pub fn of(path: &str) -> Self {
        let folders = path.rsplit('/').skip(1);
        let name = name(path).to_ascii_lowercase();
        let stem = name.split('.').next().unwrap_or_default();
        let is_test = |word: &str| {
            one_of!(word; "test" "tests" "testdata" "testing" "spec" "bench" "benches" "fuzz"
                "fixtures" "mock" "mocks")
        };
        let under = |fits: fn(&str) -> bool| folders.clone().any(fits);
        if under(|folder| one_of!(folder; "vendor" "_vendor" "third_party" "node_modules" ".venv"))
        {
            Self::Vendored
        } else if one_of!(extension(path); "jsonl" "csv" "tsv" "log" "snap" "stderr") {
            Self::Data
        } else if under(is_test) || name.split(['.', '_', '-']).any(is_test) && is_source(path) {
            Self::Test
        } else if under(|folder| one_of!(folder; "example" "examples" "samples" "demo")) {
            Self::Example
        } else if is_source(path) {
            Self::Source
        } else if one_of!(stem; "changelog" "changes" "history" "news" "releases")
            || stem.starts_with("license")
        {
            Self::History
        } else if is_prose(path) {
            Self::Docs
        } else {
            Self::Other
        }
    }

    /// The role that a word of a question asks for.
    pub fn asked_by(word: &str) -> Option<Self> {
        Some(match word {
            "test" | "tests" | "tested" | "benchmark" | "benchmarks" => Self::Test,
            "example" | "examples" | "sample" | "demo" => Self::Example,
            "docs" | "documentation" | "documented" | "readme" | "guide" => Self::Docs,
            "changelog" | "license" | "licence" => Self::History,
            "ci" | "workflow" | "manifest" | "dependencies" => Self::Other,
            _ => return None,
        })
    }

    /// Most questions are about the code that does the work, not about what describes or uses it.
    pub fn weight(self) -> f32 {
        match self {
            Self::Source => 1.0,
            Self::Docs => 0.6,
            Self::Other => 0.55,
            Self::Test | Self::Example | Self::Vendored => 0.5,
            Self::History | Self::Data => 0.35,
        }
    }
}
