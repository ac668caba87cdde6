# Runs exactly 2,036 instructions: each line's comment gives its share.
# It has what QEMU's blocks do not show directly: repeats, a page crossing, a trap and faults.

        .text
        .globl _start
_start: mov     $1000, %ecx             # 1
1:      dec     %ecx                    # 1000
        jnz     1b                      # 1000

        lea     buffer(%rip), %rdi      # 1
        mov     $100, %ecx              # 1
        rep stosb                       # 1, however often it repeats
        rep stosb                       # 1, even with nothing to do
        call    2f                      # 1, and the return stack must not keep it
2:      pop     %rax                    # 1
        call    straddle                # 1 + 3

        mov     $5, %edi                # 1: SIGTRAP
        call    catch                   # 1 + 6
        mov     $11, %edi               # 1: SIGSEGV
        call    catch                   # 1 + 6
        int3                            # 1 + 5 for the handler

        xor     %ebx, %ebx              # 1
        mov     buffer(%rip), %eax      # 1
        .globl  faulting
faulting:
        mov     (%rbx), %eax            # 0 + 1 for the handler
        inc     %eax
        mov     buffer(%rip), %eax
        ret

catch:  lea     action(%rip), %rsi
        xor     %edx, %edx
        mov     $8, %r10d
        mov     $13, %eax               # rt_sigaction
        syscall
        ret

handler:
        jmp     *actions(, %rdi, 8)
on_trap:
        nop
        ret
restorer:
        mov     $15, %eax               # rt_sigreturn
        syscall
on_fault:
        ud2

        .balign 4096
        .skip   4093
straddle:
        nop
        movabs  $0x1122334455667788, %rax
        ret

        .data
action: .quad   handler, 0x04000000, restorer, 0    # SA_RESTORER
actions:
        .quad   0, 0, 0, 0, 0, on_trap, 0, 0, 0, 0, 0, on_fault
buffer: .skip   100
        .section .note.GNU-stack, "", @progbits
