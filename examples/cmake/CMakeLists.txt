# The height-2 example, built with CMake. From the top of kmem:
#
#     cmake -S examples/cmake -B build/cmake && cmake --build build/cmake

cmake_minimum_required(VERSION 4.4)
set(CMAKE_ASM_NASM_OBJECT_FORMAT elf64)
project(example LANGUAGES C ASM_NASM)

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(KERNEL_FLAGS -O2 -ffreestanding -fno-pic -fno-stack-protector -mno-red-zone -mgeneral-regs-only)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${KERNEL_FLAGS}>")
include_directories(..)

# The kernel's own frames and page tables. They call kmem too.
add_library(paging OBJECT ../hooks_kernel.c)
target_link_libraries(paging PRIVATE kmem::headers)

add_executable(hooks.elf ../common/boot.asm ../hooks.c $<TARGET_OBJECTS:paging>)
target_link_options(hooks.elf PRIVATE -nostdlib -static -Wl,--build-id=none
    -T${PROJECT_SOURCE_DIR}/../common/link.ld)

set(KMEM_PORT hooks_port.h)
add_subdirectory(../.. kmem)
target_link_libraries(hooks.elf PRIVATE kmem::kmem)
