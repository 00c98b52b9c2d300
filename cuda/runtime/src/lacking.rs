//! The documented calls that are not supported, mostly those that share with graphics or with other processes. They
//! are exported so that a program which names one can still start.

cuda_api::lacking! {
    cudaArrayGetMemoryRequirements() cudaArrayGetPlane() cudaArrayGetSparseProperties()
    cudaDestroyExternalMemory() cudaDestroyExternalSemaphore()
    cudaDeviceFlushGPUDirectRDMAWrites() cudaDeviceGetNvSciSyncAttributes()
    cudaDeviceRegisterAsyncNotification() cudaDeviceUnregisterAsyncNotification()
    cudaEGLStreamConsumerAcquireFrame() cudaEGLStreamConsumerConnect()
    cudaEGLStreamConsumerConnectWithFlags() cudaEGLStreamConsumerDisconnect()
    cudaEGLStreamConsumerReleaseFrame() cudaEGLStreamProducerConnect()
    cudaEGLStreamProducerDisconnect() cudaEGLStreamProducerPresentFrame()
    cudaEGLStreamProducerReturnFrame() cudaEventCreateFromEGLSync()
    cudaExternalMemoryGetMappedBuffer() cudaExternalMemoryGetMappedMipmappedArray()
    cudaGLGetDevices() cudaGLMapBufferObject() cudaGLMapBufferObjectAsync()
    cudaGLRegisterBufferObject() cudaGLSetBufferObjectMapFlags() cudaGLSetGLDevice()
    cudaGLUnmapBufferObject() cudaGLUnmapBufferObjectAsync() cudaGLUnregisterBufferObject()
    cudaGetExportTable() cudaGraphAddExternalSemaphoresSignalNode()
    cudaGraphAddExternalSemaphoresWaitNode() cudaGraphConditionalHandleCreate()
    cudaGraphExecExternalSemaphoresSignalNodeSetParams()
    cudaGraphExecExternalSemaphoresWaitNodeSetParams()
    cudaGraphExternalSemaphoresSignalNodeGetParams()
    cudaGraphExternalSemaphoresSignalNodeSetParams()
    cudaGraphExternalSemaphoresWaitNodeGetParams()
    cudaGraphExternalSemaphoresWaitNodeSetParams() cudaGraphicsEGLRegisterImage()
    cudaGraphicsGLRegisterBuffer() cudaGraphicsGLRegisterImage() cudaGraphicsMapResources()
    cudaGraphicsResourceGetMappedEglFrame() cudaGraphicsResourceGetMappedMipmappedArray()
    cudaGraphicsResourceGetMappedPointer() cudaGraphicsResourceSetMapFlags()
    cudaGraphicsSubResourceGetMappedArray() cudaGraphicsUnmapResources()
    cudaGraphicsUnregisterResource() cudaGraphicsVDPAURegisterOutputSurface()
    cudaGraphicsVDPAURegisterVideoSurface() cudaImportExternalMemory()
    cudaImportExternalSemaphore() cudaIpcCloseMemHandle() cudaIpcGetEventHandle()
    cudaIpcGetMemHandle() cudaIpcOpenEventHandle() cudaIpcOpenMemHandle()
    cudaLibraryGetUnifiedFunction() cudaMemPoolExportPointer()
    cudaMemPoolExportToShareableHandle() cudaMemPoolImportFromShareableHandle()
    cudaMemPoolImportPointer() cudaMemcpy3DBatchAsync(ptsz)
    cudaMipmappedArrayGetMemoryRequirements() cudaMipmappedArrayGetSparseProperties()
    cudaSignalExternalSemaphoresAsync(ptsz) cudaVDPAUGetDevice() cudaVDPAUSetVDPAUDevice()
    cudaWaitExternalSemaphoresAsync(ptsz)
}

#[cfg(cuda = "13")]
cuda_api::lacking! {
    cudaDeviceGetHostAtomicCapabilities() cudaDeviceGetP2PAtomicCapabilities() cudaLogsCurrent()
    cudaLogsDumpToFile() cudaLogsDumpToMemory() cudaLogsRegisterCallback()
    cudaLogsUnregisterCallback() cudaMemDiscardAndPrefetchBatchAsync(ptsz)
    cudaMemDiscardBatchAsync(ptsz) cudaMemPrefetchBatchAsync(ptsz)
}

#[cfg(cuda = "12")]
cuda_api::lacking! {
    cudaLaunchCooperativeKernelMultiDevice() cudaMemcpyBatchAsync(ptsz) cudaSetDoubleForDevice()
    cudaSetDoubleForHost() cudaSignalExternalSemaphoresAsync_v2(ptsz)
    cudaWaitExternalSemaphoresAsync_v2(ptsz)
}
