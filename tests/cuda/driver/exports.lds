{
  global: cu*; test_*;
  local: *;
};
