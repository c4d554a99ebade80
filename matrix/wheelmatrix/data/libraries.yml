# What a binary may need without shipping it, as patterns. Linux's own are in auditwheel's policy.

manylinux: ld-linux* ld64.so.*
musllinux: ld-musl-* libc.musl-* libc.so
linux: ld-linux* ld64.so.* ld-musl-* libc.musl-*

# The parts of glibc, whose symbols are in symbols.txt.
glibc: libanl.so.1 libc.so.6 libdl.so.2 libm.so.6 libmvec.so.1 libpthread.so.0 libresolv.so.2
  librt.so.1 libutil.so.1

# Every CPython on glibc has loaded these, so the loader searches no folder for them.
with_python: ld-linux* ld64.so.* libc.so.6 libm.so.6

windows: api-ms-win-*.dll ext-ms-*.dll python3*.dll ucrtbase.dll msvcrt.dll vcruntime140.dll
  vcruntime140_1.dll vcruntime140_threads.dll msvcp140.dll msvcp140_[12].dll
  msvcp140_atomic_wait.dll msvcp140_codecvt_ids.dll vcomp140.dll concrt140.dll
  vccorlib140.dll mfc140.dll mfc140u.dll aclui.dll activeds.dll advapi32.dll authz.dll
  avicap32.dll avifil32.dll avrt.dll bcrypt.dll bcryptprimitives.dll bluetoothapis.dll
  bthprops.cpl cabinet.dll cfgmgr32.dll combase.dll comctl32.dll comdlg32.dll
  coremessaging.dll credui.dll crypt32.dll cryptnet.dll cryptui.dll d2d1.dll d3d10.dll
  d3d10_1.dll d3d11.dll d3d12.dll d3d9.dll d3dcompiler_47.dll dbgeng.dll dbghelp.dll
  dcomp.dll ddraw.dll dhcpcsvc.dll dinput8.dll directml.dll dnsapi.dll dsound.dll
  dwmapi.dll dwrite.dll dxcore.dll dxgi.dll dxva2.dll evr.dll fltlib.dll gdi32.dll
  gdiplus.dll glu32.dll hid.dll httpapi.dll icu.dll icuin.dll icuuc.dll imagehlp.dll
  imm32.dll iphlpapi.dll kernel32.dll kernelbase.dll ksuser.dll ktmw32.dll loadperf.dll
  lz32.dll mapi32.dll mf.dll mfcore.dll mfplat.dll mfreadwrite.dll mmdevapi.dll mpr.dll
  msacm32.dll mscms.dll mscoree.dll msdmo.dll msi.dll msimg32.dll msvfw32.dll mswsock.dll
  ncrypt.dll netapi32.dll normaliz.dll ntdll.dll ntdsapi.dll odbc32.dll odbccp32.dll
  ole32.dll oleacc.dll oleaut32.dll oledlg.dll opengl32.dll pdh.dll powrprof.dll
  propsys.dll psapi.dll query.dll rasapi32.dll rpcrt4.dll rstrtmgr.dll sechost.dll
  secur32.dll sensapi.dll setupapi.dll sfc.dll shcore.dll shell32.dll shlwapi.dll
  sspicli.dll tdh.dll uiautomationcore.dll urlmon.dll user32.dll userenv.dll usp10.dll
  uxtheme.dll version.dll virtdisk.dll webservices.dll wer.dll wevtapi.dll
  windowscodecs.dll winhttp.dll wininet.dll winmm.dll winscard.dll winspool.drv
  wintrust.dll winusb.dll wlanapi.dll wldap32.dll ws2_32.dll wsock32.dll wtsapi32.dll
  xinput1_4.dll xinput9_1_0.dll xmllite.dll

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

# What only some machines have: other vendors' GPUs, a cluster's network, a codec. Packages keep
# their use of it in a library of its own, and work without that one.
optional: libefa.so.* libfabric.so.* libibverbs.so.* libmlx5.so.* librdmacm.so.* libmpi*.so.*
  libopen-*.so.* liboshmem.so.* libpmi*.so* libuc[mpst].so.* libdoca_*.so.* msmpi.dll impi.dll
  libamdhip64.so.* libhip*.so.* libroc*.so.* amdhip64*.dll hip*.dll libhip*.dll rocblas.dll
  libsycl.so.* libze_loader.so.* libimf.so libintlc.so.* libirng.so libsvml.so sycl*.dll libmmd.dll
  svml_dispmd.dll libOpenCL.so.* OpenCL.dll libvulkan.so.* vulkan-1.dll libtbb.so.* tbb12.dll
  libhwloc.so.* libheif.so.* heif.dll libsox.so*
