# Drafted for torch 2.13.0 on CUDA 13.0, with the package's own build, since it builds with Rust.
name: vllm
version: 0.27.1
links_torch: true
source:
  pypi: vllm-0.27.1.tar.gz
  sha256: eec2d54d137ac1e59cb4c39226dfee1943eefc8f4788f5821d7300d6acbdb646
build_matrix:
  platforms: [linux, windows, linux_aarch64]
  python: ['3.10', '3.11', '3.12', '3.13', '3.14', 3.14t]
dependencies:
- regex
- cachetools
- psutil
- sentencepiece
- numpy
- requests>=2.26.0
- tqdm
- blake3
- py-cpuinfo
- transformers>=5.5.3
- tokenizers>=0.21.1
- safetensors>=0.6.2
- protobuf!=6.30.*,!=6.31.*,!=6.32.*,!=6.33.0.*,!=6.33.1.*,!=6.33.2.*,!=6.33.3.*,!=6.33.4.*,>=5.29.6
- fastapi[standard]<0.137.0,>=0.133.0
- starlette>=1.0.1
- aiohttp>=3.13.3
- openai>=2.0.0
- pydantic>=2.12.0
- prometheus_client>=0.18.0
- pillow
- prometheus-fastapi-instrumentator>=8.0.0
- tiktoken>=0.6.0
- lm-format-enforcer==0.11.3
- llguidance<1.8.0,>=1.7.0; platform_machine == "x86_64" or platform_machine == "arm64" or platform_machine
  == "aarch64" or platform_machine == "ppc64le" or platform_machine == "s390x"
- outlines_core==0.2.14
- lark==1.2.2
- xgrammar<1.0.0,>=0.2.1; platform_machine == "x86_64" or platform_machine == "aarch64" or platform_machine
  == "arm64" or platform_machine == "s390x" or platform_machine == "ppc64le"
- typing_extensions>=4.10
- filelock>=3.16.1
- partial-json-parser
- jsonschema>=4.23.0
- pyzmq>=25.0.0
- msgspec
- mistral_common[image]>=1.11.6
- opencv-python-headless>=4.13.0
- pyyaml
- six>=1.16.0; python_version > "3.11"
- setuptools<81.0.0,>=77.0.3; python_version > "3.11"
- einops
- compressed-tensors==0.17.0
- depyf==0.20.0
- cloudpickle
- watchfiles
- python-json-logger
- ninja
- pybase64
- cbor2
- ijson
- setproctitle
- openai-harmony>=0.0.3
- anthropic>=0.71.0
- model-hosting-container-standards<1.0.0,>=0.1.14
- mcp
- opentelemetry-sdk>=1.27.0
- opentelemetry-api>=1.27.0
- opentelemetry-exporter-otlp>=1.27.0
- opentelemetry-semantic-conventions-ai>=0.4.1
- numba==0.65.0
- torch==2.13.0
- torchaudio==2.11.0
- torchvision==0.28.0
- torchcodec>=0.14
- PyNvVideoCodec==2.0.4
- flashinfer-python==0.6.16.post3
- apache-tvm-ffi==0.1.11
- tilelang==0.1.12
- nvidia-cudnn-frontend>=1.19.1
- nvtx==0.2.15
- fastsafetensors>=0.3.2
- nvidia-cutlass-dsl[cu13]==4.6.0
- quack-kernels==0.6.1
- tokenspeed-mla==0.1.8; platform_system == "Linux"
- humming-kernels[cu13]==0.1.10
build_requires:
- cmake>=3.26.1
- packaging>=24.2
- setuptools<81.0.0,>=77.0.3
- setuptools-scm>=8.0
- setuptools-rust>=1.9.0
- jinja2
own_build: true
