# kerntune_add_library(<target> <file> [KERNELS name...] [SET size=value...] [PREFIX text]
#                      [DEVICE device] [THREADS count] [SERVER address | DB path] [TUNE time]
#                      [OPTIONS option...])
#
# Makes a static library of a kernel file, with a header for each kernel. See docs/cpp.md.
cmake_policy(VERSION 3.20)

# Sets `names` to the chosen kernels, and `sizes_of_NAME` to those options of `sizes` that are for a
# size of that kernel. `emit` refuses others.
function(_kerntune_read_kernels file kernels sizes)
  get_target_property(program kerntune::kerntune LOCATION)
  execute_process(COMMAND ${program} explain ${file} ${kernels} ${sizes} --json
                  OUTPUT_VARIABLE messages ERROR_VARIABLE cause RESULT_VARIABLE status
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "kerntune_add_library cannot use ${file}:\n ${cause}")
  endif()
  string(REPLACE "\n" ";" messages "${messages}")
  set(names)
  foreach(kernel IN LISTS messages)
    string(JSON name GET "${kernel}" name)
    if(name IN_LIST names)
      message(FATAL_ERROR "kerntune_add_library: SET takes one value for each size")
    endif()
    list(APPEND names ${name})
    string(JSON declared ERROR_VARIABLE has_none GET "${kernel}" sizes)
    set(own)
    foreach(option IN LISTS sizes)
      string(REGEX REPLACE "^--set=([^=]*)=.*" "\\1" size ${option})
      if(declared MATCHES "\"name\" *: *\"${size}\"")
        list(APPEND own ${option})
      endif()
    endforeach()
    set(sizes_of_${name} ${own} PARENT_SCOPE)
  endforeach()
  set(names ${names} PARENT_SCOPE)
endfunction()

function(kerntune_add_library target file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "PREFIX;DEVICE;THREADS;SERVER;DB;TUNE"
                        "KERNELS;SET;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "kerntune_add_library: unknown keyword, or one with no value: "
                        "${arg_UNPARSED_ARGUMENTS} ${arg_KEYWORDS_MISSING_VALUES}")
  endif()
  cmake_path(ABSOLUTE_PATH file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})

  if(NOT arg_DEVICE)
    set(arg_DEVICE cpu)
  endif()
  if(arg_DEVICE MATCHES "^cpu")
    set(suffix c)
  elseif(arg_DEVICE MATCHES "^cuda" AND CMAKE_CUDA_COMPILER_LOADED)
    set(suffix cu)
  else()
    message(FATAL_ERROR "kerntune_add_library: DEVICE takes cpu, or cuda in a project that has "
                        "enabled the CUDA language, not ${arg_DEVICE}")
  endif()
  if(arg_DB)
    cmake_path(ABSOLUTE_PATH arg_DB)
  endif()
  set(options ${arg_OPTIONS})
  foreach(keyword DEVICE THREADS SERVER DB)
    if(DEFINED arg_${keyword})
      string(TOLOWER ${keyword} option)
      list(APPEND options --${option}=${arg_${keyword}})
    endif()
  endforeach()
  list(TRANSFORM arg_KERNELS PREPEND --kernel=)
  list(TRANSFORM arg_SET PREPEND --set=)
  _kerntune_read_kernels(${file} "${arg_KERNELS}" "${arg_SET}")

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels)
  file(MAKE_DIRECTORY ${folder}/latest)
  set(commands)
  if(arg_TUNE)
    set(commands COMMAND kerntune::kerntune tune ${file} ${arg_KERNELS} ${arg_SET} ${options}
                         --time=${arg_TUNE})
  endif()
  add_library(${target} STATIC)
  set(generated)
  foreach(name IN LISTS names)
    set(stem ${arg_PREFIX}${name})
    list(APPEND commands COMMAND kerntune::kerntune emit ${file} --kernel=${name} ${sizes_of_${name}}
         ${options} --fallback --symbol=${stem} --output=latest/${stem}.${suffix}
         --header=latest/${stem}.h --flags-file=latest/${stem}.flags)
    list(APPEND generated ${stem}.${suffix} ${stem}.h ${stem}.flags)
    target_sources(${target} PRIVATE ${folder}/${stem}.${suffix})
    if(suffix STREQUAL "c")
      # These follow the project's own flags, and so undo any that would change results or speed.
      set_source_files_properties(${folder}/${stem}.c PROPERTIES
        COMPILE_OPTIONS "-std=gnu11;-w;-fno-fast-math;@${folder}/${stem}.flags"
        OBJECT_DEPENDS ${folder}/${stem}.flags)
    endif()
  endforeach()

  # The cache can change at any time, so every build asks it. Only a new winner is compiled again.
  list(TRANSFORM generated PREPEND latest/ OUTPUT_VARIABLE latest)
  list(TRANSFORM generated PREPEND ${folder}/)
  add_custom_target(${target}_emit ${commands}
                    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${latest} ${folder}
                    BYPRODUCTS ${generated} WORKING_DIRECTORY ${folder}
                    COMMENT "Looking up the kernels of ${target}" USES_TERMINAL VERBATIM)
  add_dependencies(${target} ${target}_emit)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${folder}>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  if(suffix STREQUAL "c")
    target_link_libraries(${target} PRIVATE -fopenmp m)
  else()
    target_compile_features(${target} PRIVATE cuda_std_17)
    target_include_directories(${target} SYSTEM INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()
endfunction()
