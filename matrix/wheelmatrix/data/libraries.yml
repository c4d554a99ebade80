# What a binary may need without shipping it, as patterns. Linux's own are in auditwheel's policy.

linux: ld-linux* ld64.so.* ld-musl-* libc.musl-*

windows: api-ms-win-*.dll python3*.dll ucrtbase.dll msvcrt.dll vcruntime140*.dll msvcp140*.dll
  vcomp140.dll concrt140.dll advapi32.dll avicap32.dll avrt.dll bcrypt.dll bcryptprimitives.dll
  cabinet.dll cfgmgr32.dll combase.dll comctl32.dll comdlg32.dll credui.dll crypt32.dll d2d1.dll
  d3d9.dll d3d11.dll d3d12.dll d3dcompiler_47.dll dbghelp.dll dnsapi.dll dwmapi.dll dwrite.dll
  dxcore.dll dxgi.dll gdi32.dll gdiplus.dll glu32.dll hid.dll imagehlp.dll imm32.dll iphlpapi.dll
  kernel32.dll mf.dll mfplat.dll mfreadwrite.dll mpr.dll msimg32.dll mswsock.dll ncrypt.dll
  netapi32.dll normaliz.dll ntdll.dll odbc32.dll ole32.dll oleaut32.dll opengl32.dll pdh.dll
  powrprof.dll propsys.dll psapi.dll rpcrt4.dll secur32.dll setupapi.dll shell32.dll shlwapi.dll
  user32.dll userenv.dll usp10.dll uxtheme.dll version.dll winhttp.dll wininet.dll winmm.dll
  winspool.drv wintrust.dll wldap32.dll ws2_32.dll wsock32.dll wtsapi32.dll

# These come from the user's driver and toolkit, or from NVIDIA's own wheels. The report lists them.
cuda: libcuda.so.1 libnvidia-ml.so.1 libcudart.so.* libcublas*.so.* libcudnn*.so.* libcufft*.so.*
  libcufile.so.* libcupti.so.* libcurand.so.* libcusolver*.so.* libcusparse*.so.* libcutensor*.so.*
  libnccl.so.* libnpp*.so.* libnvJitLink.so.* libnvToolsExt.so.* libnvinfer*.so.* libnvjpeg.so.*
  libnvonnxparser.so.* libnvrtc*.so.* libnvshmem*.so.*
  nvcuda.dll nvml.dll cudart64_*.dll cublas*64_*.dll cudnn*64_*.dll cufft*64_*.dll curand64_*.dll
  cusolver*64_*.dll cusparse*.dll cutensor*.dll nvinfer*.dll nvjitlink_*.dll nvjpeg64_*.dll
  nvonnxparser*.dll nvrtc*.dll

# Needing one of these is what linking torch means.
torch: libtorch*.so libc10*.so libshm.so torch*.dll c10*.dll
# Importing torch loads these too.
with_torch: libgomp.so.1 libiomp5md.dll
