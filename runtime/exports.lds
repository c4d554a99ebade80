{
  global: pterun_*; PyInit_*;
  local: *;
};
