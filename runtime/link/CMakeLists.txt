# What `coala cc` gives to programs: the runtime's stub, and a cblas.h for machines that have none.

add_library(coala-link STATIC stub.c search.c allocator.c bundled.c ../home.c)
add_library(coala-static STATIC static.c)
install(TARGETS coala-link coala-static ARCHIVE DESTINATION coala/runtime)

# Every precision of every routine. Those that do not exist define a macro that nothing uses.
set(routines
    amax amin asum axpby axpy axpyc copy dot dotc dotc_sub dotu dotu_sub max min nrm2 rot rotg rotm
    rotmg scal sum swap
    gbmv gemv ger gerc geru hbmv hemv her her2 hpmv hpr hpr2 sbmv spmv spr spr2 symv syr syr2 tbmv
    tbsv tpmv tpsv trmv trsv
    geadd gemm gemm3m gemm_batch gemm_batch_strided gemmt gemmtr hemm her2k herk imatcopy omatcopy
    symm syr2k syrk trmm trsm)
set(names
    cblas_sdsdot cblas_dsdot cblas_csrot cblas_zdrot cblas_csscal cblas_zdscal cblas_xerbla
    cblas_sbstobf16 cblas_sbdtobf16 cblas_sbf16tos cblas_dbf16tod cblas_sbdot cblas_sbgemv
    cblas_sbgemm goto_set_num_threads openblas_get_config openblas_get_corename
    openblas_get_num_procs openblas_get_num_threads openblas_get_parallel openblas_set_num_threads
    openblas_set_xerbla)
foreach(precision s d c z)
    list(TRANSFORM routines PREPEND cblas_${precision} OUTPUT_VARIABLE more)
    list(APPEND names ${more})
    foreach(routine amax amin max min)
        list(APPEND names cblas_i${precision}${routine})
    endforeach()
endforeach()
foreach(routine amax amin asum nrm2 sum)
    list(APPEND names cblas_sc${routine} cblas_dz${routine})
endforeach()

list(TRANSFORM names REPLACE "^(.+)$" "#define scipy_\\1 \\1")
list(JOIN names "\n" PLAIN_NAMES)
configure_file(cblas.h.in include/cblas.h @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/include/cblas.h DESTINATION coala/runtime/include)
