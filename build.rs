fn main() {
    // Cargo does not notice by itself when a manifest that is compiled in changes.
    println!("cargo::rerun-if-changed=registry");
}
