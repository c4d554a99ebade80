/* The static variables of the kernels' functions are their __shared__ memory. */
SECTIONS {
  .shared_memory (NOLOAD) : {
    HIDDEN(test_driver_shared_begin = .);
    *.cu.*o(.bss._ZZ*)
    HIDDEN(test_driver_shared_end = .);
  }
} INSERT BEFORE .bss;

SECTIONS {
  HIDDEN(test_driver_end = .);
} INSERT AFTER .bss;
