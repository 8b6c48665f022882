# For a kernel that is built with CMake:
#
#     add_subdirectory(kmem)
#     target_link_libraries(kernel PRIVATE kmem::kmem)
#
# That makes kmem.c one of the target's own sources, so it gets the kernel's code model, flags and
# include path. Any other target that calls kmem links kmem::headers.

cmake_minimum_required(VERSION 4.4)
project(kmem LANGUAGES C)

set(KMEM_PORT "" CACHE STRING "The port header, as the kernel's own sources would include it")
option(KMEM_DEBUG "Red zones, poison, a quarantine, backtraces and the leak scan" OFF)

add_library(kmem_headers INTERFACE)
add_library(kmem::headers ALIAS kmem_headers)
target_include_directories(kmem_headers INTERFACE mm)

add_library(kmem INTERFACE)
add_library(kmem::kmem ALIAS kmem)
target_sources(kmem INTERFACE mm/kmem.c)
target_link_libraries(kmem INTERFACE kmem_headers)

if(KMEM_PORT)
    target_compile_definitions(kmem INTERFACE KMEM_PORT="${KMEM_PORT}")
endif()
if(KMEM_DEBUG)
    target_compile_definitions(kmem INTERFACE KMEM_DEBUG=1)
endif()
