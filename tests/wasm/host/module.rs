//! The module that `make` built, compiled once for all tests.

use std::sync::LazyLock;

use wasmtime::{Config, Engine, InstancePre, Linker, Module, Strategy, Val};

use super::abi::HostCall;
use super::imports;
use super::vm::VmState;

pub static LINKED: LazyLock<InstancePre<VmState>> = LazyLock::new(|| {
    let engine = Engine::new(Config::new().strategy(Strategy::Winch)).unwrap();
    let bytes = std::fs::read(spillway_rig::module::shipped()).unwrap();
    let module = Module::new(&engine, bytes).unwrap();
    link(&module).instantiate_pre(&module).unwrap()
});

fn link(module: &Module) -> Linker<VmState> {
    let mut linker = Linker::<VmState>::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports() {
        let (from, name) = (import.module(), import.name().to_owned());
        let function = imports::find(from, &name)
            .unwrap_or_else(|| panic!("the module imports {from}.{name}, which the host lacks"));
        let signature = import.ty().unwrap_func().clone();
        linker
            .func_new(
                from,
                import.name(),
                signature,
                move |caller, arguments, results| {
                    let mut call = HostCall::new(caller, arguments);
                    call.vm().host_calls.push(name.clone());
                    let outcome = function(&mut call);
                    results[0] = Val::I32(outcome.err().map_or(0, |status| status as i32));
                    Ok(())
                },
            )
            .unwrap();
    }
    linker
}
