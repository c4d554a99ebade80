{
  global: cclabel_*;
  local: *;
};
