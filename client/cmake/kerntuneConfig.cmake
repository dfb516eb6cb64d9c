# Gives kerntune::client, kerntune::kerntune (the program) and kerntune_add_library().
include(${CMAKE_CURRENT_LIST_DIR}/kerntuneTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/kerntuneAddLibrary.cmake)

# A CPU's kernels are C, and a function cannot enable a language.
enable_language(C)
