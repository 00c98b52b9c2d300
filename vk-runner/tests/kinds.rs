//! Each mistake gives an error of its own kind.

use ptx2spv_runner::{Device, Error, ErrorKind, Launch, Options};

const ONE: [u32; 3] = [1; 3];

#[test]
fn errors_have_kinds() -> Result<(), Error> {
    let mut options = Options::default();
    options.check = true;
    let context = Device::best()?.context_with(&options, None)?;
    let data = context.zeroed(16)?;
    let load = |body: &str| {
        context.load_ptx(format!(
            ".version 7.0\n.target sm_70\n.address_size 64\n\
             .entry k(.param .u64 data) .maxntid 64 {{\n\
             .reg .b64 %a; ld.param.u64 %a, [data];\n{body}\n}}"
        ))
    };
    let plain = Launch::new("k", ONE, ONE).arg(&data);
    for (body, launch, kind) in [
        ("add.u64 %a, %b, 1;", &plain, ErrorKind::InvalidPtx),
        ("multimem.st.relaxed.gpu.b64 [%a], %a;", &plain, ErrorKind::Unsupported),
        ("trap;", &plain, ErrorKind::Trap),
        ("st.global.u32 [%a+16], 1;", &plain, ErrorKind::IllegalAddress),
        ("st.global.u32 [%a+2], 1;", &plain, ErrorKind::MisalignedAddress),
        ("ret;", &Launch::new("other", ONE, ONE), ErrorKind::NotFound),
        ("ret;", &Launch::new("k", ONE, ONE), ErrorKind::InvalidArgument),
        ("ret;", &Launch::new("k", [0, 1, 1], ONE).arg(&data), ErrorKind::InvalidLaunch),
        ("ret;", &Launch::new("k", ONE, [65, 1, 1]).arg(&data), ErrorKind::InvalidLaunch),
    ] {
        let error = load(body).and_then(|module| module.launch(launch)).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
    assert_eq!(load("ret;")?.variable("absent").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(context.zeroed(u64::MAX).unwrap_err().kind(), ErrorKind::OutOfMemory);
    Ok(())
}
