//! Runs a few lines of PTX on the device, and again on the host under every check.

use std::sync::LazyLock;

use ptx2spv_runner::{Buffer, Checks, Context, Device, Launch, Module, Options};

static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::best().unwrap());

/// Registers `%{name}0` on, in braces.
pub fn registers(name: &str, count: usize) -> String {
    let names: Vec<_> = (0..count).map(|index| format!("%{name}{index}")).collect();
    format!("{{{}}}", names.join(", "))
}

/// Loads each thread's `count` words of the buffer `name` into its registers of that name.
pub fn load(name: &str, count: usize) -> String {
    let word = |i| format!("ld.global.b32 %{name}{i}, [%at+{}];", 4 * i);
    format!("mad.wide.u32 %at, %t, {}, %p{name};", 4 * count)
        + &String::from_iter((0..count).map(word))
}

/// Stores the registers `name` as each thread's words of the buffer `d`.
pub fn store(name: &str, count: usize) -> String {
    let word = |i| format!("st.global.b32 [%at+{}], %{name}{i};", 4 * i);
    format!("mad.wide.u32 %at, %t, {}, %pd;", 4 * count) + &String::from_iter((0..count).map(word))
}

fn for_each_word(bytes: usize, pointer: &str, body: &str) -> String {
    format!(
        "{{ .reg .b32 %byte, %word, %place; .reg .pred %more;
        mul.lo.u32 %byte, %t, 4; mov.u32 %word, %ntid.x;
        next: setp.lt.u32 %more, %byte, {bytes}; @!%more bra done;
        add.u32 %place, %room, %byte; mad.wide.u32 %at, %byte, 1, {pointer}; {body}
        mov.u32 %word, %ntid.x; mad.lo.u32 %byte, %word, 4, %byte; bra next;
        done: }}"
    )
}

/// Copies the start of the buffer `b` to shared memory, for asynchronous instructions to read.
pub fn stage(bytes: usize) -> String {
    for_each_word(bytes, "%pb", "ld.global.b32 %word, [%at]; st.shared.b32 [%place], %word;")
        + "fence.proxy.async; bar.sync 0;"
}

/// Copies the start of shared memory to the buffer `d`.
pub fn unstage(bytes: usize) -> String {
    for_each_word(bytes, "%pd", "ld.shared.b32 %word, [%place]; st.global.b32 [%at], %word;")
}

/// Has the first thread set up the `mbarrier` called `gate`, for one arrival.
pub const OPEN_GATE: &str =
    "@%first mbarrier.init.shared.b64 [gate], 1; fence.proxy.async; bar.sync 0;";
pub const AWAIT_GATE: &str = "{ .reg .pred %open; poll: mbarrier.try_wait.parity.shared.b64 %open, [gate], 0; @!%open bra poll; }";

/// A kernel whose `body` finds five buffers at `%pa` to `%pe`, its thread in `%t` and `%lane`, and the
/// address of dynamic shared memory in `%room`.
#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    pub target: &'a str,
    pub threads: u32,
    pub grid: u32,
    pub cluster: u32,
    pub shared: usize,
    /// The width of the registers `%a0`, `%b0`, `%c0` and `%d0` on.
    pub bits: usize,
    pub body: &'a str,
}

impl Kernel<'_> {
    pub const WARP: Kernel<'static> = Kernel {
        target: "sm_120a",
        threads: 32,
        grid: 1,
        cluster: 1,
        shared: 0,
        bits: 32,
        body: "",
    };

    fn text(&self) -> String {
        let Self { target, bits, body, .. } = self;
        let each = |line: fn(char) -> String| "abcde".chars().map(line).collect::<Vec<_>>();
        let parameters = each(|name| format!(".param .u64 {name}")).join(", ");
        let pointers = each(|name| format!("ld.param.u64 %p{name}, [{name}];")).concat();
        format!(
            ".version 8.8
            .target {target}
            .address_size 64
            .extern .shared .align 1024 .b8 room[];
            .entry k({parameters}) {{
                .shared .align 8 .b64 gate;
                .reg .b{bits} %a<128>, %b<128>, %c<128>, %d<128>;
                .reg .b64 %pa, %pb, %pc, %pd, %pe, %at, %wide<4>;
                .reg .b32 %t, %lane, %room, %e<16>, %r<8>;
                .reg .b16 %h<4>;
                .reg .pred %first, %p;
                mov.u32 %t, %tid.x; mov.u32 %lane, %laneid; mov.u32 %room, room;
                setp.eq.u32 %first, %t, 0;
                {pointers}
                {body}
            }}"
        )
    }

    /// The kernel on the device, and on the host.
    pub fn modules(&self) -> [(Context, Module); 2] {
        [Checks::default(), Checks::ALL].map(|checks| {
            let mut options = Options::default();
            options.checks = checks;
            let context = DEVICE.context_with(&options, None).unwrap();
            let module = context.load_ptx(self.text()).unwrap_or_else(|error| panic!("{error}"));
            (context, module)
        })
    }

    pub fn launch(&self, module: &Module, buffers: [&Buffer; 5]) {
        let launch = Launch::new("k", [self.grid, 1, 1], [self.threads, 1, 1]);
        let launch = launch.cluster([self.cluster, 1, 1]).shared(self.shared as u32);
        let ran = module.launch(&buffers.into_iter().fold(launch, Launch::arg));
        ran.unwrap_or_else(|error| panic!("{error}\n{}", self.body));
    }

    /// Runs it on the buffers `a`, `b`, `c` and `e`, and asserts what it leaves in `d`.
    pub fn gives(&self, name: &str, inputs: [&[u8]; 4], wanted: &[u8]) {
        for (place, (context, module)) in ["device", "host"].into_iter().zip(self.modules()) {
            let buffer =
                |bytes: &[u8]| context.buffer(if bytes.is_empty() { &[0] } else { bytes }).unwrap();
            let ([a, b, c, e], d) = (inputs.map(buffer), buffer(&vec![0xcd; wanted.len()]));
            self.launch(&module, [&a, &b, &c, &d, &e]);
            assert_same(&d.read().unwrap(), wanted, &format!("{name}, on the {place}"));
        }
    }
}

#[track_caller]
pub fn assert_same(got: &[u8], wanted: &[u8], name: &str) {
    let first = (0..wanted.len()).find(|&at| got[at] != wanted[at]);
    assert_eq!(first.map(|at| (at, got[at], wanted[at])), None, "(byte, got, wanted) of {name}");
}
