//! `router register NAME` and `discover --remote`, against a registry on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::discover::by_name;
use crate::support::*;

struct Server {
    url: String,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(world: &World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        world.config(&format!("registry_url = \"{url}/index\""));
        let server = Self { url, files: Arc::default(), asked: Arc::default() };
        let (files, asked) = (server.files.clone(), server.asked.clone());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let head: Vec<_> = BufReader::new(&client)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let path = head[0].split(' ').nth(1).unwrap()[1..].to_owned();
                // An unknown file gets a closed connection, as with no network.
                if let Some(body) = files.lock().unwrap().get(&path) {
                    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len())
                        .unwrap();
                    client.write_all(body).unwrap();
                }
                asked.lock().unwrap().push(path);
            }
        });
        server
    }

    fn offer(&self, id: &str, distribution: Value) {
        let entry = json!({"id": id, "version": "1.2.3", "description": "d", "distribution": distribution, "new": 1});
        let index = json!({"version": "1", "agents": [{"id": 5}, entry]});
        self.files.lock().unwrap().insert("index".into(), index.to_string().into());
    }

    fn offer_file(&self, name: &str, bytes: Vec<u8>, sha256: Option<&str>) {
        let platform = format!(
            "{}-{}",
            std::env::consts::OS.replace("macos", "darwin"),
            std::env::consts::ARCH
        );
        let target = json!({"archive": format!("{}/{name}", self.url), "cmd": "./bin/agent", "args": ["echo"], "sha256": sha256});
        self.offer("tool", json!({"binary": {platform: target, "plan9-mips": 1}}));
        self.files.lock().unwrap().insert(name.into(), bytes);
    }
}

fn agent_script(world: &World) -> String {
    format!("#!/bin/sh\nexec {} agent \"$@\"\n", world.tower_path().display())
}

/// A content that starts with `->` makes a link. Names are written as they are.
fn tar(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let link = content.strip_prefix("->").inspect(|target| {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
        });
        let content = if link.is_some() { "" } else { content };
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn tgz(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&tar(entries)).unwrap();
    packed.finish().unwrap()
}

fn zip(name: &str, content: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(content.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

fn installs(world: &World) -> usize {
    let entries = world.root.join("tower/installed").read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.path().is_dir()).count()
}

#[track_caller]
fn assert_works(world: &World, name: &str) {
    assert_eq!(world.route(&["--target", name, "hi"]).finish().exits(0).stdout, "hi\n");
    assert_eq!(installs(world), 1);
}

#[test]
fn each_kind_of_archive_installs_and_replaces_the_last() {
    let world = World::new();
    let (server, script) = (Server::start(&world), agent_script(&world));
    let mut bz2 = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    bz2.write_all(&tar(&[("bin/agent", &script)])).unwrap();
    for (name, bytes) in [
        ("a.tar.gz", tgz(&[("./bin/agent", &script)])),
        ("a.tbz2", bz2.finish().unwrap()),
        ("a.ZIP", zip("bin/agent", &script)),
        ("a-1.2.3", script.clone().into()),
    ] {
        let sha256: String =
            Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02X}")).collect();
        server.offer_file(name, bytes, Some(&sha256));
        assert_eq!(
            world.run(&["router", "register", "tool", "--json"]).exits(0).json()["version"],
            "1.2.3"
        );
        assert_works(&world, "tool");
    }
    world.run(&["router", "unregister", "tool"]).exits(0);
    assert_eq!(installs(&world), 0);
}

#[test]
fn a_bad_download_leaves_the_earlier_install_and_nothing_else() {
    let world = World::new();
    let (server, script) = (Server::start(&world), agent_script(&world));
    let good = tgz(&[("bin/agent", &script)]);
    server.offer_file("a.tgz", good.clone(), None);
    world.run(&["router", "register", "tool"]).exits(0);
    let outside = world.root.join("outside");
    let (to_root, to_file) =
        (format!("->{}", world.root.display()), format!("->{}", world.write("mine", "").display()));
    for (name, bytes, sha256, cause) in [
        ("a.tgz", good.clone(), Some("00"), "checksum"),
        ("a.tgz", good[..good.len() / 2].to_vec(), None, "cannot install"),
        ("a.tgz", tgz(&[("../../../outside", "x")]), None, "leads out"),
        ("a.tgz", tgz(&[(outside.to_str().unwrap(), "x")]), None, "leads out"),
        ("a.tgz", tgz(&[("link", &to_root), ("link/outside", "x")]), None, "cannot install"),
        ("a.tgz", tgz(&[("bin/agent", &to_file)]), None, "has no program"),
        ("a.zip", zip("../../../outside", "x"), None, "leads out"),
    ] {
        server.offer_file(name, bytes, sha256);
        world.run(&["router", "register", "tool"]).exits(1).notes(cause);
        assert!(!outside.exists());
        assert_works(&world, "tool");
    }
}

#[test]
fn packages_are_installed_at_one_version() {
    let world = World::new();
    let server = Server::start(&world);
    let (agent, log) = (world.script("agent", &agent_script(&world)), world.root.join("args"));
    let (agent, log) = (agent.display(), log.display());
    let register = || world.run(&["router", "register", "tool"]);

    server.offer("tool", json!({"npx": {"package": "@scope/tool@latest", "args": ["echo"]}}));
    register().exits(4).notes("install npm");
    world.script("bin/npm", "echo no such version >&2; exit 1");
    register().exits(1).notes("no such version");
    assert_eq!(installs(&world), 0);
    world.script("bin/npm", &format!("echo \"$@\" > {log}; /bin/mkdir -p node_modules/.bin; /bin/ln -s {agent} node_modules/.bin/tool"));
    register().exits(0);
    assert_has(world.read("args"), " @scope/tool@1.2.3\n");
    assert_works(&world, "tool");

    server.offer("tool", json!({"uvx": {"package": "tool@2.0", "args": ["echo"]}}));
    world.script("bin/uv", &format!("echo \"$@\" > {log}; /bin/mkdir $UV_TOOL_BIN_DIR; /bin/ln -s {agent} $UV_TOOL_BIN_DIR/other"));
    register().exits(0);
    assert_eq!(world.read("args"), "tool install tool==2.0\n");
    assert_works(&world, "tool");
}

#[test]
fn the_index_is_fetched_only_on_request_and_works_offline() {
    let world = World::new();
    let server = Server::start(&world);
    world.run(&["router", "discover"]).exits(0);
    assert!(server.asked.lock().unwrap().is_empty());
    world.run(&["router", "discover", "--remote"]).exits(1).notes("cannot download");

    server.offer_file("a.tgz", Vec::new(), None);
    let online = by_name(&world.run(&["router", "discover", "--remote", "--json"]).exits(0));
    assert_eq!(
        (&online["tool"]["source"], &online["tool"]["status"]),
        (&json!("remote"), &json!("not_installed"))
    );
    assert_has(&online["tool"]["fix"], "tower router register tool");
    world.run(&["router", "register", "other"]).exits(4);
    server.files.lock().unwrap().clear();
    let offline =
        world.run(&["router", "discover", "--remote", "--json"]).exits(0).notes("from last time");
    assert_eq!(by_name(&offline), online);
    assert!(server.asked.lock().unwrap().iter().all(|path| path == "index"));
}
