#ifndef PTERUN_EXPORT_H_
#define PTERUN_EXPORT_H_

#if !defined(_WIN32)
#define PTERUN_VISIBLE __attribute__((visibility("default")))
#elif defined(PTERUN_BUILDING)
#define PTERUN_VISIBLE __declspec(dllexport)
#else
#define PTERUN_VISIBLE
#endif

#ifdef __cplusplus
#define PTERUN_API extern "C" PTERUN_VISIBLE
#else
#define PTERUN_API PTERUN_VISIBLE
#endif

#endif /* PTERUN_EXPORT_H_ */
