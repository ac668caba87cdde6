// Every kind of A64 branch and three exceptions. The comments count the instructions that run.

        .arch armv8.3-a
        .globl _start
_start: mov x0, #11             // 6: SIGSEGV's handler
        adr x1, action
        mov x2, #0
        mov x3, #8
        mov x8, #134
        svc #0

        mov x19, #100           // 1
1:      bl signed               // 100 * (1 + 2)
        adr x0, plain           // 100 * (2 + 1)
        blr x0
        tbz x19, #0, 2f         // 100
        isb                     // 50
2:      subs x19, x19, #1       // 100 * 2
        b.ne 1b

        cbnz x19, _start        // 3
        adr x0, 3f
        br x0
3:      b 4f                    // 1
        nop
4:      mov x0, #0              // 1
faulting:
        ldr x0, [x0]

on_fault:
        nop                     // 1
        udf #0

signed: paciasp
        retaa
plain:  ret

        .balign 8
action: .quad on_fault, 0, 0, 0
