/* Keeps the constructors of statics from the loader, so that the sandbox can call them. */
SECTIONS {
  .kernel_constructors : ALIGN(8) {
    aiefold_constructors = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
    KEEP(*(.init_array))
    QUAD(0)
  }
} INSERT AFTER .data;
