# The height-2 example, built with Meson. From the top of kmem:
#
#     mkdir examples/meson/subprojects && ln -s "$PWD" examples/meson/subprojects/kmem
#     meson setup build/meson examples/meson && meson compile -C build/meson

project('example', 'c', default_options: ['optimization=2', 'b_staticpic=false'])

add_project_arguments('-std=gnu23', '-ffreestanding', '-fno-pic', '-fno-stack-protector',
    '-mno-red-zone', '-mgeneral-regs-only', language: 'c')

kmem = subproject('kmem', default_options: ['port=hooks_port.h'])

boot = custom_target('boot', input: '../common/boot.asm', output: 'boot.o',
    command: ['nasm', '-f', 'elf64', '@INPUT@', '-o', '@OUTPUT@'])

# The kernel's own frames and page tables. They call kmem too.
paging = static_library('paging', '../hooks_kernel.c',
    dependencies: kmem.get_variable('kmem_headers_dep'))

executable('hooks.elf', boot, '../hooks.c',
    dependencies: kmem.get_variable('kmem_dep'),
    include_directories: '..',
    link_with: paging,
    link_args: ['-nostdlib', '-static', '-Wl,--build-id=none',
        '-T' + meson.current_source_dir() / '../common/link.ld'],
)
