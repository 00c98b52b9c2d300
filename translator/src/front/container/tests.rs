use super::extract;

const EMPTY_SM_80: &str = ".version 8.0\n.target sm_80\n";
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

fn ptx(target: &str, kernel: &str) -> String {
    format!(".version 8.0\n.target {target}\n.entry {kernel}() {{ ret; }}\n")
}

/// A fatbin's entry of `kind` 1 for PTX or 2 for machine code.
fn entry(kind: u16, arch: u32, flags: u64, text: &str) -> Vec<u8> {
    let plain = [text.as_bytes(), b"\0"].concat();
    let mut payload = match flags {
        LZ4 => lz4_flex::block::compress(&plain),
        ZSTD => ruzstd::encoding::compress_to_vec(
            &plain[..],
            ruzstd::encoding::CompressionLevel::Fastest,
        ),
        _ => plain.clone(),
    };
    let mut header = vec![0; 64];
    let packed_size = payload.len();
    payload.resize(packed_size.next_multiple_of(8), 0);
    for (at, field) in [
        (0, &kind.to_le_bytes()[..]),
        (4, &64_u32.to_le_bytes()),
        (8, &(payload.len() as u64).to_le_bytes()),
        (16, &(packed_size as u32).to_le_bytes()),
        (28, &arch.to_le_bytes()),
        (40, &flags.to_le_bytes()),
        (56, &(plain.len() as u64).to_le_bytes()),
    ] {
        header[at..at + field.len()].copy_from_slice(field);
    }
    [header, payload].concat()
}

fn fatbin(entries: &[Vec<u8>]) -> Vec<u8> {
    let entries = entries.concat();
    [b"\x50\xed\x55\xba\x01\0\x10\0", &(entries.len() as u64).to_le_bytes()[..], &entries].concat()
}

fn unit(kernel: &str) -> Vec<u8> {
    fatbin(&[entry(2, 80, 0, "code"), entry(1, 80, ZSTD, &ptx("sm_80", kernel))])
}

/// A 64-bit ELF file with one section beside that of the names.
fn elf(machine: u16, flags: u32, section: &str, data: &[u8]) -> Vec<u8> {
    let names = format!("\0{section}\0");
    let mut file = b"\x7fELF\x02\x01\x01".to_vec();
    file.resize(64 * 4, 0);
    let sections = [(0, 3, 256, names.len()), (1, 1, 256 + names.len(), data.len())];
    let mut put = |at: usize, field: &[u8]| file[at..at + field.len()].copy_from_slice(field);
    put(18, &machine.to_le_bytes());
    put(40, &[64]);
    put(48, &flags.to_le_bytes());
    put(58, &[64, 0, 3, 0, 1, 0]);
    for ((name, kind, offset, size), at) in sections.into_iter().zip([128, 192]) {
        put(at, &[name, 0, 0, 0, kind]);
        put(at + 24, &(offset as u64).to_le_bytes());
        put(at + 32, &(size as u64).to_le_bytes());
    }
    [&file, names.as_bytes(), data].concat()
}

fn archive(members: &[Vec<u8>]) -> Vec<u8> {
    let mut file = b"!<arch>\n".to_vec();
    for member in members {
        file.extend(format!("{:48}{:<10}`\n", "member.o/", member.len()).bytes());
        file.extend(member);
        file.resize(file.len().next_multiple_of(2), b'\n');
    }
    file
}

fn texts(bytes: impl AsRef<[u8]>, arch: Option<u32>) -> Vec<String> {
    extract("in", bytes.as_ref(), arch).unwrap().into_iter().map(|unit| unit.text).collect()
}

fn refusal(bytes: impl AsRef<[u8]>, arch: Option<u32>) -> String {
    extract("in", bytes.as_ref(), arch).unwrap_err().to_string()
}

#[test]
fn every_encoding_gives_the_same_text() {
    let windows = EMPTY_SM_80.replace('\n', "\r\n");
    let utf16 =
        |text: &str, write: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(write).collect();
    let saved: [Vec<u8>; 8] = [
        windows.clone().into(),
        EMPTY_SM_80.replace('\n', "\r").into(),
        format!("\u{feff}{windows}\x1a").into(),
        format!("{EMPTY_SM_80}\0\0\0\n").into(),
        utf16(&format!("\u{feff}{windows}\0"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{windows}"), u16::to_be_bytes),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
    ];
    for bytes in saved {
        assert_eq!(texts(bytes, None), [EMPTY_SM_80]);
    }
}

#[test]
fn a_cache_entry_is_read_with_or_without_its_nuls() {
    let kernel = ptx("sm_80", "k") + ".file 1 \"k.cu\"";
    let entry =
        format!("A\0\x01Jan  1 2024\0HOST64\0sm_80\0//\n// x\n{kernel}\n\0 -O3\0\x7fELF}}{{");
    for entry in [entry.replace('\0', ""), entry] {
        let units = extract("in", entry.as_bytes(), None).unwrap();
        assert_eq!((units[0].text.trim_end(), units[0].first_line), (&kernel[..], 3));
    }
}

#[test]
fn code_above_the_version_is_not_taken_for_a_title() {
    let text = format!("title\n.entry early() {{ ret; }}\n{EMPTY_SM_80}");
    assert_eq!(texts(&text, None), [text]);
}

#[test]
fn a_fatbin_gives_its_best_or_its_wanted_target() {
    let alternatives = |targets: &[(u32, &str, u64)]| {
        let entries =
            targets.iter().map(|&(arch, target, flags)| entry(1, arch, flags, &ptx(target, "k")));
        fatbin(&entries.collect::<Vec<_>>())
    };
    let mixed = alternatives(&[(75, "sm_75", 0), (90, "sm_90", ZSTD), (86, "sm_86", LZ4)]);
    assert_eq!(texts(&mixed, None), [ptx("sm_86", "k")]);
    assert_eq!(texts(&mixed, Some(75)), [ptx("sm_75", "k")]);
    assert_eq!(texts(&mixed, Some(90)), [ptx("sm_90", "k")]);
    assert!(refusal(&mixed, Some(80)).ends_with("only for sm_75, sm_86, sm_90"));
    let new = alternatives(&[(100, "sm_100", 0), (90, "sm_90a", 0), (90, "sm_90", 0)]);
    assert_eq!(texts(new, None), [ptx("sm_90", "k")]);
}

#[test]
fn units_are_found_in_every_kind_of_binary() {
    let both = [unit("a"), vec![0; 8], unit("b")].concat();
    let strings =
        format!("\0text\0{}\0.version 1 of us\0{}\0", ptx("sm_80", "a"), ptx("sm_80", "b"));
    for binary in [
        elf(62, 0, ".nv_fatbin", &both),
        elf(62, 0, "__nv_relfatbin", &both),
        elf(62, 0, ".rodata", strings.as_bytes()),
        archive(&[elf(62, 0, ".nv_fatbin", &unit("a")), b"notes".into(), unit("b")]),
        [b"MZ\0\x50\xed\x55\xba by chance", &both[..]].concat(),
        both.clone(),
    ] {
        let units = extract("in", &binary, None).unwrap();
        let found: Vec<_> = units.iter().map(|unit| (&unit.name[..], &unit.text[..])).collect();
        assert_eq!(found, [("in#1", &ptx("sm_80", "a")[..]), ("in#2", &ptx("sm_80", "b")[..])]);
    }
}

#[test]
fn machine_code_is_named_with_the_flag_that_keeps_ptx() {
    let machine_only = fatbin(&[entry(2, 86, 0, "code")]);
    let dump = "\nFatbin elf code:\n====\narch = sm_86\n";
    for binary in [&machine_only, &elf(190, 86, ".text", b""), dump.as_bytes()] {
        assert!(refusal(binary, None).contains("-gencode arch=compute_86,code=compute_86"));
    }
    let units = extract("in", &[unit("a"), machine_only].concat(), None).unwrap();
    assert!(units[0].warnings[0].ends_with("machine code only: 1"));
}

#[test]
fn a_damaged_fatbin_is_refused() {
    let whole = unit("k");
    for length in 4..whole.len() {
        assert!(refusal(&whole[..length], None).contains("damaged"), "{length}");
    }
    for flags in [LZ4, ZSTD] {
        for (size, cause) in [(3, "stated size"), (1 << 29, "stated size"), (u64::MAX, "limit")] {
            let mut lying = entry(1, 80, flags, EMPTY_SM_80);
            lying[56..64].copy_from_slice(&size.to_le_bytes());
            assert!(refusal(fatbin(&[lying]), None).contains(cause), "{flags:x} {size}");
        }
    }
}

#[test]
fn a_dump_is_split_into_units_with_their_alternatives() {
    let entries = [("sm_70", "a"), ("sm_80", "a"), ("sm_75", "b"), ("sm_75", "b")];
    let dump = entries.map(|(target, kernel)| {
        format!("member x.a:x.o:\nFatbin ptx code:\n====\narch = {target}\n{}", ptx(target, kernel))
    });
    let units = extract("in", dump.concat().as_bytes(), None).unwrap();
    let found: Vec<_> = units.into_iter().map(|unit| (unit.first_line, unit.text)).collect();
    assert_eq!(found, [(12, ptx("sm_80", "a")), (19, ptx("sm_75", "b")), (26, ptx("sm_75", "b"))]);
}

#[test]
fn other_files_are_told_apart() {
    for (bytes, cause) in [
        (&b" \n"[..], "empty"),
        (b"__global__ void k() {}", "nvcc -ptx"),
        (b"PK\x03\x04\0x", "unpack"),
        (b"add.u32 a, b, c;\n.entry k", "`.version`"),
        (&elf(62, 0, ".text", b""), "no CUDA code"),
        (b"\x7fELF\x02", "damaged"),
        (b"\x01\0\x02", "not PTX"),
    ] {
        assert!(refusal(bytes, None).contains(cause), "{cause}");
    }
}

const TRACE: &str = "\
20 ld.param.u32 %r1, [k_param_1];
21 ld.param.u64 %rd1, [k_param_2+8];
22 @%p1 bra BB0_2;
30 mov.u64 %rd2, table;
31 add.s64%rd3, %rd2, 4;
32 ld.const.u32 %r2, [%rd3];
33 @!%p2 bra BB0_1;
35 @%p2 bra BB0_3;
37 tex.1d.v4.f32.s32{%f1, %f2, %f3, %f4}, [picture, {%r2}];
40 ret;
";

#[test]
fn a_trace_becomes_a_kernel_that_traps_off_its_path() {
    let unit = extract("in", TRACE.repeat(2).as_bytes(), None).unwrap().remove(0);
    crate::front::syntax::parse(&unit.text, 0).unwrap();
    let line =
        |number: u32| unit.text.lines().nth((number - unit.first_line) as usize).unwrap().trim();
    assert_eq!(line(22), "@%p1 bra BB0_2;");
    assert_eq!(line(23), "trap; // this line never ran");
    assert_eq!(line(30), "BB0_2:\tmov.u64 %rd2, table;");
    assert_eq!(line(33), "@!%p2 trap; // BB0_1 never ran");
    assert_eq!(line(40), "BB0_3:\tret;");
    assert!(unit.warnings[1].ends_with("BB0_3 at line 40"));
    for declaration in [
        ".global .texref picture;",
        ".const .align 16 .b8 table[65536];",
        ".param .b8 k_param_0[0],",
        ".param .u32 k_param_1,",
        ".param .align 8 .b8 k_param_2[16],",
        ".reg .pred %p<3>;",
    ] {
        assert!(unit.text.contains(declaration), "{declaration}");
    }
}

#[test]
fn a_trace_that_contradicts_itself_is_refused() {
    for (more, cause) in [
        ("20 ret;", "in:11:1: error: line 20 was"),
        ("22 @%p1 bra BB0_2;\n40 ret;", "both lines 30 and 40"),
        ("4000000000 ret;", "limit"),
        ("50 mov.u64 %rd1, riddle;", "`riddle`"),
        ("a remark", "in:11:1"),
    ] {
        let message = refusal(format!("{TRACE}{more}"), None);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn damaged_containers_are_read_or_refused() {
    let packed = fatbin(&[entry(1, 75, LZ4, &ptx("sm_75", "k")), entry(1, 90, 0, EMPTY_SM_80)]);
    let object = elf(62, 0, ".nv_fatbin", &[unit("a"), packed.clone()].concat());
    let samples = [archive(&[object.clone(), unit("b")]), object, packed, TRACE.into()];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut read = 0;
    for sample in samples.iter().cycle().take(4000) {
        let mut bytes = sample.clone();
        for _ in 0..rng.u8(1..4) {
            let (byte, copied) = (rng.u8(..), bytes[rng.usize(..sample.len())]);
            bytes[rng.usize(..sample.len())] = rng.choice([0, 0xff, byte, copied]).unwrap();
        }
        bytes.truncate(rng.usize(..sample.len() * 8));
        match extract("in", &bytes, None) {
            Ok(units) => read += usize::from(!units.is_empty()),
            Err(error) => assert!(error.to_string().starts_with("in:")),
        }
    }
    assert!((1..4000).contains(&read), "{read}");
}
