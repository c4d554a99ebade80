# From patterns of Linux libraries that a wheel need not ship, to patterns of the symbols that
# linking one brings, with those of the libraries that it links. One that is not here may bring any.

libgcc_s.so.1 libstdc++.so.6: _Unwind_* __*[bdhstx][cfi][234] __*[bdhstx]f[dst]i __*[dst]i[bdhstx]f
  __emutls_* __*register_frame* __gcc_personality_* __clear_cache __cpu_* __aeabi_*
libstdc++.so.6: _Z[nd][alw]* _ZS[abdiost]* _ZNS[abdiost]* _ZN[KOR]S[abdiost]* _ZNK[OR]S[abdiost]*
  _ZT[CISTV]S[abdiost]* _ZT[CISTV]NS[abdiost]* _ZT[hv]*_NS[abdiost]* _ZGVNSt* _ZT[IS][a-z]
  _ZT[IS]P[a-z] _ZT[IS]PK[a-z] _ZT[IS]Dn _ZN9__gnu_cxx* _ZNK9__gnu_cxx* _Z*10__cxxabiv1* __cxa_*
  __gxx_* __dynamic_cast __once_proxy
libatomic.so.1: __atomic_* atomic_*
libgomp.so.1 libtorch*.so: GOMP_* GOACC_* omp_* acc_*
libz.so.1: adler32* compress* crc32* deflate* get_crc_table gz* inflate* uncompress* zError zlib*
libexpat.so.1: XML_*
libnsl.so.1: nis_* xdr_* yp*
libX11.so.6 libXext.so.6 libXrender.so.1 libGL.so.1: X* _X* DPMS* xcb_*
libICE.so.6 libSM.so.6: Ice* _Ice* Sm*
libGL.so.1: gl[A-Z]*
libglib-2.0.so.0 libgobject-2.0.so.0 libgthread-2.0.so.0: g_* glib_*

# The rest of torch's are looked up in torch itself.
libtorch*.so libc10*.so libshm.so: _Unwind_*

# __cudaRegisterLinkedBinary is not here: it is what a missing device link leaves undefined.
libcudart.so.* libtorch_cuda.so libc10_cuda.so: cuda[A-Z]* __cudaRegister[FHMSTUV]* __cudaUnregister*
  __cudaP*CallConfiguration __cudaInitModule __cudaGet* __cudaLaunchKernel*
libcuda.so.1: cu[A-Z]*
libnvidia-ml.so.1: nvml*
libcublas*.so.* libcusolver*.so.* libtorch_cuda.so: cublas*
libcudnn*.so.* libtorch_cuda.so: cudnn* _Z*5cudnn*
libcufft*.so.* libtorch_cuda.so: cufft* fftw*
libcufile.so.* libtorch_cuda.so: cuFile*
libcupti.so.*: cupti*
libcurand.so.* libtorch_cuda.so: curand*
libcusolver*.so.* libtorch_cuda.so: cusolver*
libcusparse*.so.* libcusolver*.so.* libtorch_cuda.so: cusparse*
libnccl.so.* libtorch_cuda.so: nccl* pnccl*
libnpp*.so.*: npp*
libnvJitLink.so.*: nvJitLink* __nvJitLink*
libnvToolsExt.so.*: nvtx*
libnvjpeg.so.*: nvjpeg*
libnvrtc*.so.* libtorch_cuda.so: nvrtc*

libav*.so.* libsw*.so.* libpostproc.so.*: av* ff_* pp_* postproc_* sws* swr* swresample_*
