#pragma once

#ifdef _WIN32
#include <windows.h>
#else
#include <semaphore.h>
#endif

namespace pterun {

// Wakes one thread. A ring that comes before the wait is kept for it. There is no lock inside, so
// the child of a fork may open it anew whatever state it was in.
class Doorbell {
 public:
#ifdef _WIN32
  bool Open() {
    event_ = CreateEventW(nullptr, /*bManualReset=*/FALSE, /*bInitialState=*/FALSE, nullptr);
    return event_ != nullptr;
  }
  void Close() { CloseHandle(event_); }
  void Ring() { SetEvent(event_); }
  void Wait() { WaitForSingleObject(event_, INFINITE); }

 private:
  HANDLE event_ = nullptr;
#else
  bool Open() { return sem_init(&semaphore_, 0, 0) == 0; }
  void Close() { sem_destroy(&semaphore_); }
  void Ring() { sem_post(&semaphore_); }
  void Wait() {
    // It fails when a signal interrupts it.
    while (sem_wait(&semaphore_) != 0) {
    }
  }

 private:
  sem_t semaphore_{};
#endif
};

}  // namespace pterun
