#pragma once

#ifdef _WIN32
#define CCLABEL_EXPORT extern "C" __declspec(dllexport)
#else
#define CCLABEL_EXPORT extern "C" __attribute__((visibility("default")))
#endif
