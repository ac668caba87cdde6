// Runs far between two branches, so that a cycle count is well past its threshold.
  .globl _start
_start:
  .rept 400
  udiv x1, x1, x2
  .endr
  b 1f
1:
  mov x0, 0
  mov x8, 93  // exit
  svc 0
