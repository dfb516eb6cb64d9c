file(GLOB definitions CONFIGURE_DEPENDS kerntune/v1/*.proto)
set(services tuner worker)

set(generated)
foreach(definition ${definitions})
  cmake_path(GET definition STEM name)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/kerntune/v1/${name})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(grpc_options)
  if(name IN_LIST services)
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    set(grpc_options --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
                     --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
            ${grpc_options} ${definition}
    DEPENDS ${definitions}
    COMMENT "Generating C++ from ${name}.proto"
    VERBATIM)
  list(APPEND generated ${outputs})
endforeach()

# The messages of gRPC's health and reflection services, from the package grpc-proto.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)
foreach(name grpc/health/v1/health grpc/reflection/v1/reflection)
  set(outputs ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I${GRPC_PROTO_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${name}.proto
    COMMENT "Generating C++ from ${name}.proto"
    VERBATIM)
  list(APPEND generated ${outputs})
endforeach()

# Generated code is not ours to lint, and optimising it fully only costs build time.
add_library(kerntune_generated STATIC ${generated})
target_compile_options(kerntune_generated PRIVATE -O1 -w)
set_target_properties(kerntune_generated PROPERTIES UNITY_BUILD OFF)
target_include_directories(kerntune_generated SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kerntune_generated PUBLIC protobuf::libprotobuf gRPC::grpc++)

kerntune_library(kerntune_proto . kerntune_generated kerntune_tunable nlohmann_json::nlohmann_json
                 OpenSSL::SSL)
