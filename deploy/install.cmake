# What `cmake --install` and `cpack` lay out. See docs/install.md.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kerntune)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/kerntuneConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)

install(TARGETS kerntune kerntune_shared EXPORT kerntune
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS kerntune-runner)
install(EXPORT kerntune NAMESPACE kerntune:: FILE kerntuneTargets.cmake
        DESTINATION ${package_folder})
install(FILES client/cmake/kerntuneConfig.cmake client/cmake/kerntuneAddLibrary.cmake
              ${PROJECT_BINARY_DIR}/kerntuneConfigVersion.cmake DESTINATION ${package_folder})
install(DIRECTORY client/library/include/ TYPE INCLUDE)
install(DIRECTORY proto/kerntune DESTINATION ${CMAKE_INSTALL_DATADIR}/kerntune/proto)
install(FILES client/cli/completion/kerntune.bash RENAME kerntune
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES client/cli/completion/kerntune.zsh RENAME _kerntune
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES client/cli/completion/kerntune.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT kerntune)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Autotuner for tensor kernels on CPUs and GPUs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The program, with its daemon and workers, the C++ client library and the CMake package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# Linking shows neither the compiler that builds candidates, nor what is loaded at run time.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc, libc6-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, g++, ocl-icd-libopencl1 | libopencl1")
include(CPack)
