# use_profiles(TARGET) builds a target so that branchline can profile it, and applies whichever of
# these files are given. Call it for each program and library, in the folder that defines it.

set(SAMPLE_PROFILE "" CACHE FILEPATH "from --format llvm-cs-extbinary; for GCC, --format gcc")
set(BLOCK_CLUSTERS "" CACHE FILEPATH "from --format propeller; for clang")
set(SYMBOL_ORDER "" CACHE FILEPATH "from --format order, or from --symbol-order; for clang")
option(FOR_BOLT "Keep the relocations, so that BOLT can move functions" OFF)

function(use_profiles target)
  set(compile -g)
  set(link LINKER:--build-id)

  if(CMAKE_C_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    list(APPEND compile -fpseudo-probe-for-profiling -funique-internal-linkage-names
                        -ffunction-sections -fbasic-block-address-map)
    list(APPEND link -fuse-ld=lld)
    if(SAMPLE_PROFILE)
      list(APPEND compile -fprofile-sample-use=${SAMPLE_PROFILE})
    endif()
    if(BLOCK_CLUSTERS)
      list(APPEND compile -fbasic-block-sections=list=${BLOCK_CLUSTERS})
    endif()
    if(SYMBOL_ORDER)
      list(APPEND link LINKER:--symbol-ordering-file=${SYMBOL_ORDER})
    endif()
  else()
    if(BLOCK_CLUSTERS OR SYMBOL_ORDER)
      message(FATAL_ERROR "BLOCK_CLUSTERS and SYMBOL_ORDER need clang")
    endif()
    if(SAMPLE_PROFILE)
      list(APPEND compile -fauto-profile=${SAMPLE_PROFILE})
    endif()
    if(FOR_BOLT)
      # BOLT splits functions itself, and cannot move those that GCC has split.
      list(APPEND compile -fno-reorder-blocks-and-partition)
    endif()
  endif()
  if(FOR_BOLT)
    list(APPEND link LINKER:--emit-relocs)
  endif()

  target_compile_options(${target} PRIVATE ${compile})
  target_link_options(${target} PRIVATE ${link})

  # A new profile under the old name must rebuild the target too.
  get_target_property(sources ${target} SOURCES)
  set_property(SOURCE ${sources} APPEND PROPERTY OBJECT_DEPENDS ${SAMPLE_PROFILE} ${BLOCK_CLUSTERS})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${SYMBOL_ORDER})
endfunction()
