//! Gets Envoy the way that `SPILLWAY_ENVOY` asks for, and prints the image's name or binary's path.

use spillway_rig::{Install, Way};

fn main() -> anyhow::Result<()> {
    println!("{}", Install::get(Way::from_env()?)?);
    Ok(())
}
