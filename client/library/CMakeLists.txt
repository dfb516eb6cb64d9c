# The installed library. It exports only what its one header declares.
add_library(kerntune_shared SHARED session.cpp)
target_include_directories(kerntune_shared PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(kerntune_shared PUBLIC cxx_std_17)
target_link_libraries(kerntune_shared PRIVATE kerntune_client)
target_link_options(kerntune_shared PRIVATE LINKER:--as-needed,--exclude-libs,ALL)
set_target_properties(kerntune_shared PROPERTIES OUTPUT_NAME kerntune EXPORT_NAME client
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
foreach(part base kernel syntax target pipeline schedule lower render search space python source
        tunable generated proto client shared)
  set_target_properties(kerntune_${part} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden)
endforeach()
