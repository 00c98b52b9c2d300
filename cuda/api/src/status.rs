//! The result codes, which the driver API and the runtime API number alike.

use std::ffi::CStr;
use std::fmt;

/// A `CUresult` or a `cudaError_t`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

pub type Result<T = (), E = Status> = std::result::Result<T, E>;

/// Fails with the code for a bad argument, unless `condition` holds.
pub fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(Status::INVALID_VALUE) }
}

/// What a code is called.
pub struct Names {
    pub driver: &'static CStr,
    pub runtime: &'static CStr,
    pub description: &'static CStr,
}

impl Status {
    pub const SUCCESS: Self = Self(0);

    pub fn result(self) -> Result {
        if self == Self::SUCCESS { Ok(()) } else { Err(self) }
    }

    /// Whether it tells of a kernel's fault, after which its context does no more work.
    pub fn is_sticky(self) -> bool {
        matches!(
            self,
            Self::ILLEGAL_ADDRESS | Self::LAUNCH_TIMEOUT | Self::ASSERT | Self(714..=719)
        )
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.names() {
            Some(Names { driver, description, .. }) => {
                write!(f, "{} ({})", driver.to_string_lossy(), description.to_string_lossy())
            }
            None => write!(f, "error {}", self.0),
        }
    }
}

macro_rules! codes {
    ($($code:literal $driver:ident $runtime:ident $description:literal)*) => {
        impl Status {
            $(pub const $driver: Self = Self($code);)*

            pub fn names(self) -> Option<Names> {
                let texts = match self.0 {
                    0 => ["CUDA_SUCCESS\0", "cudaSuccess\0", "no error\0"],
                    $($code => [
                        concat!("CUDA_ERROR_", stringify!($driver), "\0"),
                        concat!("cudaError", stringify!($runtime), "\0"),
                        concat!($description, "\0"),
                    ],)*
                    _ => return None,
                };
                let [driver, runtime, description] =
                    texts.map(|text| CStr::from_bytes_with_nul(text.as_bytes()).unwrap_or_default());
                Some(Names { driver, runtime, description })
            }
        }
    };
}

codes! {
    1 INVALID_VALUE InvalidValue "invalid argument"
    2 OUT_OF_MEMORY MemoryAllocation "out of memory"
    3 NOT_INITIALIZED InitializationError "the driver is not initialized"
    4 DEINITIALIZED CudartUnloading "the driver is shutting down"
    5 PROFILER_DISABLED ProfilerDisabled "profiler disabled"
    9 INVALID_CONFIGURATION InvalidConfiguration "invalid configuration argument"
    12 INVALID_PITCH_VALUE InvalidPitchValue "invalid pitch"
    13 INVALID_SYMBOL InvalidSymbol "invalid device symbol"
    16 INVALID_HOST_POINTER InvalidHostPointer "invalid host pointer"
    17 INVALID_DEVICE_POINTER InvalidDevicePointer "invalid device pointer"
    18 INVALID_TEXTURE InvalidTexture "invalid texture"
    20 INVALID_CHANNEL_DESCRIPTOR InvalidChannelDescriptor "invalid channel descriptor"
    21 INVALID_MEMCPY_DIRECTION InvalidMemcpyDirection "invalid direction for a copy"
    26 INVALID_FILTER_SETTING InvalidFilterSetting "invalid filter setting"
    27 INVALID_NORM_SETTING InvalidNormSetting "invalid norm setting"
    34 STUB_LIBRARY StubLibrary "stub library"
    35 INSUFFICIENT_DRIVER InsufficientDriver "no CUDA driver is installed"
    36 CALL_REQUIRES_NEWER_DRIVER CallRequiresNewerDriver "call requires newer driver"
    46 DEVICE_UNAVAILABLE DevicesUnavailable "device unavailable"
    49 INCOMPATIBLE_DRIVER_CONTEXT IncompatibleDriverContext "incompatible driver context"
    52 MISSING_CONFIGURATION MissingConfiguration "missing configuration"
    98 INVALID_DEVICE_FUNCTION InvalidDeviceFunction "invalid device function"
    100 NO_DEVICE NoDevice "no device is usable"
    101 INVALID_DEVICE InvalidDevice "invalid device ordinal"
    102 DEVICE_NOT_LICENSED DeviceNotLicensed "device not licensed"
    200 INVALID_IMAGE InvalidKernelImage "the code is neither PTX nor a container of it"
    201 INVALID_CONTEXT DeviceUninitialized "there is no valid context"
    205 MAP_FAILED MapBufferObjectFailed "map failed"
    206 UNMAP_FAILED UnmapBufferObjectFailed "unmap failed"
    207 ARRAY_IS_MAPPED ArrayIsMapped "array is mapped"
    208 ALREADY_MAPPED AlreadyMapped "already mapped"
    209 NO_BINARY_FOR_GPU NoKernelImageForDevice "the code holds no PTX"
    210 ALREADY_ACQUIRED AlreadyAcquired "already acquired"
    211 NOT_MAPPED NotMapped "not mapped"
    212 NOT_MAPPED_AS_ARRAY NotMappedAsArray "not mapped as array"
    213 NOT_MAPPED_AS_POINTER NotMappedAsPointer "not mapped as pointer"
    214 ECC_UNCORRECTABLE ECCUncorrectable "ECC uncorrectable"
    215 UNSUPPORTED_LIMIT UnsupportedLimit "unsupported limit"
    216 CONTEXT_ALREADY_IN_USE DeviceAlreadyInUse "context already in use"
    217 PEER_ACCESS_UNSUPPORTED PeerAccessUnsupported "peer access unsupported"
    218 INVALID_PTX InvalidPtx "the PTX is not valid"
    219 INVALID_GRAPHICS_CONTEXT InvalidGraphicsContext "invalid graphics context"
    220 NVLINK_UNCORRECTABLE NvlinkUncorrectable "nvlink uncorrectable"
    221 JIT_COMPILER_NOT_FOUND JitCompilerNotFound "JIT compiler not found"
    222 UNSUPPORTED_PTX_VERSION UnsupportedPtxVersion "unsupported PTX version"
    223 JIT_COMPILATION_DISABLED JitCompilationDisabled "JIT compilation disabled"
    224 UNSUPPORTED_EXEC_AFFINITY UnsupportedExecAffinity "unsupported exec affinity"
    225 UNSUPPORTED_DEVSIDE_SYNC UnsupportedDevSideSync "unsupported devside sync"
    226 CONTAINED Contained "contained"
    300 INVALID_SOURCE InvalidSource "invalid source"
    301 FILE_NOT_FOUND FileNotFound "file not found"
    302 SHARED_OBJECT_SYMBOL_NOT_FOUND SharedObjectSymbolNotFound "shared object symbol not found"
    303 SHARED_OBJECT_INIT_FAILED SharedObjectInitFailed "shared object init failed"
    304 OPERATING_SYSTEM OperatingSystem "operating system"
    400 INVALID_HANDLE InvalidResourceHandle "invalid resource handle"
    401 ILLEGAL_STATE IllegalState "illegal state"
    402 LOSSY_QUERY LossyQuery "lossy query"
    500 NOT_FOUND SymbolNotFound "named symbol not found"
    600 NOT_READY NotReady "the work has not ended yet"
    700 ILLEGAL_ADDRESS IllegalAddress "an illegal memory access was made"
    701 LAUNCH_OUT_OF_RESOURCES LaunchOutOfResources "too many resources requested for launch"
    702 LAUNCH_TIMEOUT LaunchTimeout "the launch timed out"
    703 LAUNCH_INCOMPATIBLE_TEXTURING LaunchIncompatibleTexturing "launch incompatible texturing"
    704 PEER_ACCESS_ALREADY_ENABLED PeerAccessAlreadyEnabled "peer access already enabled"
    705 PEER_ACCESS_NOT_ENABLED PeerAccessNotEnabled "peer access not enabled"
    708 PRIMARY_CONTEXT_ACTIVE SetOnActiveProcess "primary context active"
    709 CONTEXT_IS_DESTROYED ContextIsDestroyed "context is destroyed"
    710 ASSERT Assert "device-side assert triggered"
    711 TOO_MANY_PEERS TooManyPeers "too many peers"
    712 HOST_MEMORY_ALREADY_REGISTERED HostMemoryAlreadyRegistered "host memory already registered"
    713 HOST_MEMORY_NOT_REGISTERED HostMemoryNotRegistered "host memory not registered"
    714 HARDWARE_STACK_ERROR HardwareStackError "the call stack overflowed"
    715 ILLEGAL_INSTRUCTION IllegalInstruction "illegal instruction"
    716 MISALIGNED_ADDRESS MisalignedAddress "misaligned address"
    717 INVALID_ADDRESS_SPACE InvalidAddressSpace "invalid address space"
    718 INVALID_PC InvalidPc "invalid pc"
    719 LAUNCH_FAILED LaunchFailure "the kernel trapped or failed"
    720 COOPERATIVE_LAUNCH_TOO_LARGE CooperativeLaunchTooLarge "too many blocks for a cooperative launch"
    721 TENSOR_MEMORY_LEAK TensorMemoryLeak "tensor memory leak"
    800 NOT_PERMITTED NotPermitted "operation not permitted"
    801 NOT_SUPPORTED NotSupported "operation not supported"
    802 SYSTEM_NOT_READY SystemNotReady "system not ready"
    803 SYSTEM_DRIVER_MISMATCH SystemDriverMismatch "system driver mismatch"
    804 COMPAT_NOT_SUPPORTED_ON_DEVICE CompatNotSupportedOnDevice "compat not supported on device"
    805 MPS_CONNECTION_FAILED MpsConnectionFailed "MPS connection failed"
    806 MPS_RPC_FAILURE MpsRpcFailure "MPS rpc failure"
    807 MPS_SERVER_NOT_READY MpsServerNotReady "MPS server not ready"
    808 MPS_MAX_CLIENTS_REACHED MpsMaxClientsReached "MPS max clients reached"
    809 MPS_MAX_CONNECTIONS_REACHED MpsMaxConnectionsReached "MPS max connections reached"
    810 MPS_CLIENT_TERMINATED MpsClientTerminated "MPS client terminated"
    811 CDP_NOT_SUPPORTED CdpNotSupported "CDP not supported"
    812 CDP_VERSION_MISMATCH CdpVersionMismatch "CDP version mismatch"
    900 STREAM_CAPTURE_UNSUPPORTED StreamCaptureUnsupported "not permitted during a stream capture"
    901 STREAM_CAPTURE_INVALIDATED StreamCaptureInvalidated "an earlier error has spoiled the capture"
    902 STREAM_CAPTURE_MERGE StreamCaptureMerge "stream capture merge"
    903 STREAM_CAPTURE_UNMATCHED StreamCaptureUnmatched "stream capture unmatched"
    904 STREAM_CAPTURE_UNJOINED StreamCaptureUnjoined "stream capture unjoined"
    905 STREAM_CAPTURE_ISOLATION StreamCaptureIsolation "stream capture isolation"
    906 STREAM_CAPTURE_IMPLICIT StreamCaptureImplicit "stream capture implicit"
    907 CAPTURED_EVENT CapturedEvent "captured event"
    908 STREAM_CAPTURE_WRONG_THREAD StreamCaptureWrongThread "stream capture wrong thread"
    909 TIMEOUT Timeout "timeout"
    910 GRAPH_EXEC_UPDATE_FAILURE GraphExecUpdateFailure "graph exec update failure"
    911 EXTERNAL_DEVICE ExternalDevice "external device"
    912 INVALID_CLUSTER_SIZE InvalidClusterSize "invalid cluster size"
    913 FUNCTION_NOT_LOADED FunctionNotLoaded "function not loaded"
    914 INVALID_RESOURCE_TYPE InvalidResourceType "invalid resource type"
    915 INVALID_RESOURCE_CONFIGURATION InvalidResourceConfiguration "invalid resource configuration"
    916 KEY_ROTATION Unknown "key rotation"
    999 UNKNOWN Unknown "unknown error"
}
