// What the C API's opaque types are.
#pragma once

#include "runtime/session/session.h"

struct pterun_session {
  std::shared_ptr<pterun::Session> session;
};

struct pterun_program {
  std::shared_ptr<pterun::LoadedProgram> loaded;
  mutable pterun_session default_session;
};

struct pterun_method : pterun::Method {};
