//! The opcodes and modifiers of the instruction table, as types.
//!
//! Rows spell them as PTX does, and meanings name them by these variants. So a misspelt word in a
//! meaning does not compile, and one in a row fails the table's tests.

macro_rules! words {
    ($(#[$doc:meta])* $name:ident: $($variant:ident $text:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum $name {
            $($variant,)*
        }

        impl $name {
            #[cfg(test)]
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(super) fn named(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// As PTX spells it, without a dot.
            pub(crate) fn text(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

words! {
    /// The word before an instruction's first dot.
    Opcode:
    Abs "abs", Activemask "activemask", Add "add", Addc "addc", Alloca "alloca", And "and",
    Applypriority "applypriority", Atom "atom", Bar "bar", Barrier "barrier", Bfe "bfe", Bfi "bfi",
    Bfind "bfind", Bmsk "bmsk", Bra "bra", Brev "brev", Brkpt "brkpt", Brx "brx", Call "call",
    Clmad "clmad", Clz "clz", Cnot "cnot", Copysign "copysign", Cos "cos", Cp "cp",
    Createpolicy "createpolicy", Cvt "cvt", Cvta "cvta", Discard "discard", Div "div", Dp2a "dp2a",
    Dp4a "dp4a", Elect "elect", Ex2 "ex2", Exit "exit", Fence "fence", Fma "fma", Fns "fns",
    Getctarank "getctarank", Griddepcontrol "griddepcontrol", Isspacep "isspacep",
    Istypep "istypep", Ld "ld", Ldmatrix "ldmatrix", Ldu "ldu", Lg2 "lg2", Lop3 "lop3", Mad "mad",
    Mad24 "mad24", Madc "madc", Mapa "mapa", Match "match", Max "max", Mbarrier "mbarrier",
    Membar "membar", Min "min", Mma "mma", Mov "mov", Movmatrix "movmatrix", Mul "mul",
    Mul24 "mul24", Nanosleep "nanosleep", Neg "neg", Not "not", Or "or", Pmevent "pmevent",
    Popc "popc", Prefetch "prefetch", Prefetchu "prefetchu", Prmt "prmt", Rcp "rcp", Red "red",
    Redux "redux", Rem "rem", Ret "ret", Rsqrt "rsqrt", Sad "sad", Selp "selp", Set "set",
    Setmaxnreg "setmaxnreg", Setp "setp", Shf "shf", Shfl "shfl", Shl "shl", Shr "shr", Sin "sin",
    Slct "slct", Sqrt "sqrt", St "st", Stackrestore "stackrestore", Stacksave "stacksave",
    Stmatrix "stmatrix", Sub "sub", Subc "subc", Suld "suld", Suq "suq", Sured "sured", Sust "sust",
    Szext "szext", Tanh "tanh", Testp "testp", Tex "tex", Tld4 "tld4", Trap "trap", Txq "txq",
    Vabsdiff "vabsdiff", Vabsdiff2 "vabsdiff2", Vabsdiff4 "vabsdiff4", Vadd "vadd", Vadd2 "vadd2",
    Vadd4 "vadd4", Vavrg2 "vavrg2", Vavrg4 "vavrg4", Vmad "vmad", Vmax "vmax", Vmax2 "vmax2",
    Vmax4 "vmax4", Vmin "vmin", Vmin2 "vmin2", Vmin4 "vmin4", Vote "vote", Vset "vset",
    Vset2 "vset2", Vset4 "vset4", Vshl "vshl", Vshr "vshr", Vsub "vsub", Vsub2 "vsub2",
    Vsub4 "vsub4", Tcgen05 "tcgen05", Tensormap "tensormap", Wgmma "wgmma", Wmma "wmma", Xor "xor",
}

words! {
    /// A word after a dot that is not a type.
    Modifier:
    D1 "1d", D2 "2d", D3 "3d", A "a", A1d "a1d", A2d "a2d", Abs "abs", AcqRel "acq_rel",
    Acquire "acquire", Acube "acube", Add "add", AddrMode0 "addr_mode_0", AddrMode1 "addr_mode_1",
    AddrMode2 "addr_mode_2", Alias "alias", Aligned "aligned", All "all", And "and", Any "any",
    Approx "approx", ArraySize "array_size", Arrive "arrive", ArriveDrop "arrive_drop",
    Async "async", AsyncGeneric "async::generic", B "b", B4e "b4e", Ballot "ballot", Base "base",
    Bfly "bfly", Bulk "bulk", BulkGroup "bulk_group", C "c", Ca "ca", Cas "cas", Cc "cc", Cg "cg",
    ChannelDataType "channel_data_type", ChannelOrder "channel_order", Clamp "clamp",
    Cluster "cluster", Col "col", CommitGroup "commit_group", CompleteTx "complete_tx",
    Const "const", Cs "cs", Cta "cta", Cube "cube", Cv "cv", Cvt "cvt", D "d", Dec "dec",
    Depth "depth", Down "down", Ecl "ecl", Ecr "ecr", Eq "eq", Equ "equ", Exch "exch",
    ExpectTx "expect_tx", F4e "f4e", FilterMode "filter_mode", Finite "finite",
    ForceUnnormalizedCoords "force_unnormalized_coords", Fractional "fractional", Ftz "ftz",
    Full "full", G "g", Ge "ge", Geu "geu", Gl "gl", Global "global", Gpu "gpu", Grad "grad",
    Gt "gt", Gtu "gtu", Height "height", Hi "hi", Hs "hs", Idx "idx", Inc "inc",
    Infinite "infinite", Init "init", Inval "inval", L "l", L1 "L1", L1EvictFirst "L1::evict_first",
    L1EvictLast "L1::evict_last", L1EvictNormal "L1::evict_normal",
    L1EvictUnchanged "L1::evict_unchanged", L1NoAllocate "L1::no_allocate", L2 "L2",
    L2Bytes128 "L2::128B", L2Bytes256 "L2::256B", L2Bytes64 "L2::64B", L2CacheHint "L2::cache_hint",
    L2EvictFirst "L2::evict_first", L2EvictLast "L2::evict_last", L2EvictNormal "L2::evict_normal",
    L2EvictUnchanged "L2::evict_unchanged", LaunchDependents "launch_dependents", Le "le",
    Leu "leu", Level "level", Lo "lo", Load "load", Local "local", Ls "ls", Lt "lt", Ltu "ltu",
    Lu "lu", M16n16k16 "m16n16k16", M16n16k8 "m16n16k8", M16n8k128 "m16n8k128", M16n8k16 "m16n8k16",
    M16n8k256 "m16n8k256", M16n8k32 "m16n8k32", M16n8k4 "m16n8k4", M16n8k64 "m16n8k64",
    M16n8k8 "m16n8k8", M32n8k16 "m32n8k16", M8n32k16 "m8n32k16", M8n8 "m8n8", M8n8k128 "m8n8k128",
    M8n8k16 "m8n8k16", M8n8k32 "m8n8k32", M8n8k4 "m8n8k4", Mask "mask", Max "max",
    Mbarrier "mbarrier", CompleteTxBytes "mbarrier::complete_tx::bytes",
    MbarrierInit "mbarrier_init", MemoryLayout "memory_layout", Min "min", Mma "mma", Mmio "mmio",
    Nan "nan", PropagateNan "NaN", Nc "nc", Ne "ne", Neu "neu", NoComplete "noComplete",
    Noftz "noftz", Noinc "noinc", Normal "normal", NormalizedCoords "normalized_coords",
    Notanumber "notanumber", Num "num", NumMipmapLevels "num_mipmap_levels",
    NumSamples "num_samples", Number "number", Or "or", P "p", Pack "pack", Param "param",
    ParamEntry "param::entry", ParamFunc "param::func", Parity "parity",
    PendingCount "pending_count", Po "po", Popc "popc", Prefetch "prefetch", Proxy "proxy", R "r",
    Range "range", Rc16 "rc16", Rc8 "rc8", Read "read", Red "red", Reduce "reduce",
    Relaxed "relaxed", Release "release", Relu "relu", Rm "rm", Rmi "rmi", Rn "rn", Rna "rna",
    Rni "rni", Row "row", Rp "rp", Rpi "rpi", Rs "rs", Rz "rz", Rzi "rzi", Samplerref "samplerref",
    Sat "sat", Satfinite "satfinite", Sc "sc", Scaled "scaled::n2::ue8m0", Shared "shared",
    SharedCluster "shared::cluster", SharedCta "shared::cta", Shiftamt "shiftamt", Shr15 "shr15",
    Shr7 "shr7", Store "store", Subnormal "subnormal", Surfref "surfref", Sync "sync",
    SyncRestrictSharedCluster "sync_restrict::shared::cluster",
    SyncRestrictSharedCta "sync_restrict::shared::cta", Sys "sys", TestWait "test_wait",
    Texref "texref", To "to", Trans "trans", Trap "trap", TryWait "try_wait", Uni "uni",
    Unified "unified", Up "up", V2 "v2", V4 "v4", V8 "v8", Volatile "volatile", Wait "wait",
    WaitAll "wait_all", WaitGroup "wait_group", Warp "warp", Wb "wb", Weak "weak", Wide "wide",
    Width "width", Wrap "wrap", Wt "wt", X1 "x1", X2 "x2", X4 "x4", Xor "xor", Xorsign "xorsign",
    Zero "zero",

    // Those of Hopper's and Blackwell's tensor instructions.
    S128x128b "128x128b", S128x256b "128x256b", S16x128b "16x128b", S16x256b "16x256b",
    S16x32bx2 "16x32bx2", S16x64b "16x64b", S32x128b "32x128b", S32x32b "32x32b", D4 "4d", D5 "5d",
    S64x128b "64x128b", Alloc "alloc", B1024 "b1024", B4x16 "b4x16_p64", B6x16 "b6x16_p32",
    B8x16 "b8x16", Block16 "block16", Block32 "block32", BlockScale "block_scale",
    BoxDim "box_dim", CollectorDiscard "collector::a::discard", CollectorFill "collector::a::fill",
    CollectorLastUse "collector::a::lastuse", CollectorUse "collector::a::use", Commit "commit",
    Cp "cp", CpFenceproxy "cp_fenceproxy", CtaGroup1 "cta_group::1", Dealloc "dealloc",
    ElementStride "element_stride", Elemtype "elemtype", Fence "fence",
    FenceAfter "fence::after_thread_sync", FenceBefore "fence::before_thread_sync",
    FillMode "fill_mode", GlobalAddress "global_address", GlobalDim "global_dim",
    GlobalStride "global_stride", Im2col "im2col", Im2colNoOffs "im2col_no_offs",
    InterleaveLayout "interleave_layout", KindF16 "kind::f16", KindF8f6f4 "kind::f8f6f4",
    KindI8 "kind::i8", KindMxf4 "kind::mxf4", KindMxf4nvf4 "kind::mxf4nvf4",
    KindMxf8f6f4 "kind::mxf8f6f4", KindTf32 "kind::tf32", Ld "ld", M16n16 "m16n16", M16n8 "m16n8",
    M64nNk16 "m64nNk16", M64nNk256 "m64nNk256", M64nNk32 "m64nNk32", M64nNk64 "m64nNk64",
    M64nNk8 "m64nNk8", M8n16 "m8n16", ArriveOne "mbarrier::arrive::one", MmaAsync "mma_async",
    Multicast "multicast::cluster", Pack16 "pack::16b", Rank "rank",
    Relinquish "relinquish_alloc_permit", Replace "replace", Scale1X "scale_vec::1X",
    Scale2X "scale_vec::2X", Scale4X "scale_vec::4X", Sp "sp", SpOrdered "sp::ordered_metadata",
    St "st", SwizzleAtomicity "swizzle_atomicity", SwizzleMode "swizzle_mode", Tensor "tensor",
    Tensormap "tensormap", TensormapGeneric "tensormap::generic", Tile "tile",
    Gather4 "tile::gather4", Scatter4 "tile::scatter4", Ue4m3 "ue4m3", Ue8m0 "ue8m0",
    Unpack16 "unpack::16b", WaitLd "wait::ld", WaitSt "wait::st", Warps0123 "warpx2::01_23",
    Warps0213 "warpx2::02_13", Warpx4 "warpx4", X128 "x128", X16 "x16", X32 "x32", X64 "x64",
    X8 "x8",
}
