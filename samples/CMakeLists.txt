find_package(CLI11 2.1 REQUIRED)

add_library(adverb_sample_common STATIC
  common/command_line.cpp
  common/payload.cpp
  common/server.cpp)
target_include_directories(adverb_sample_common PUBLIC .)
target_link_libraries(adverb_sample_common PUBLIC adverb::adverb PRIVATE CLI11::CLI11)
adverb_set_compile_options(adverb_sample_common)
# Optimizing CLI11 takes longer than compiling the rest of a sample, and speeds up nothing.
set_source_files_properties(common/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

adverb_add_program(adverb-echo echo/client.cpp echo/main.cpp echo/server.cpp)
target_link_libraries(adverb-echo PRIVATE adverb_sample_common)

adverb_add_program(adverb-operations
  operations/client.cpp operations/main.cpp operations/server.cpp)
target_link_libraries(adverb-operations PRIVATE adverb_sample_common)

adverb_add_program(adverb-rendezvous rendezvous/main.cpp)
target_link_libraries(adverb-rendezvous PRIVATE adverb_sample_common)

adverb_add_program(adverb-transfer transfer/main.cpp transfer/pull.cpp transfer/serve.cpp)
target_link_libraries(adverb-transfer PRIVATE adverb_sample_common)

pkg_check_modules(libxxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
add_library(adverb_kv STATIC
  kv/client.cpp
  kv/heap.cpp
  kv/methods.cpp
  kv/resp_batch.cpp
  kv/resp_budget.cpp
  kv/resp_connection.cpp
  kv/resp_login.cpp
  kv/resp_parser.cpp
  kv/resp_rdma_link.cpp
  kv/resp_server.cpp
  kv/resp_steps.cpp
  kv/resp_tcp_link.cpp
  kv/shard.cpp
  kv/slot_cache.cpp
  kv/store.cpp
  kv/valkey_client.cpp
  kv/valkey_stream.cpp
  kv/valkey_wire.cpp)
target_include_directories(adverb_kv PUBLIC .)
target_link_libraries(adverb_kv PUBLIC adverb::adverb PkgConfig::libxxhash)
adverb_set_compile_options(adverb_kv)
adverb_add_program(adverb-kv kv/bench.cpp kv/key_command.cpp kv/main.cpp kv/server.cpp)
target_link_libraries(adverb-kv PRIVATE adverb_kv adverb_sample_common)

add_library(adverb_nvme STATIC
  nvme/admin_queue.cpp
  nvme/command.cpp
  nvme/connecting.cpp
  nvme/controller.cpp
  nvme/disk.cpp
  nvme/io_command.cpp
  nvme/io_queue.cpp
  nvme/pages.cpp
  nvme/queue.cpp
  nvme/subsystem.cpp
  nvme/target.cpp)
target_include_directories(adverb_nvme PUBLIC .)
target_link_libraries(adverb_nvme PUBLIC adverb::adverb PRIVATE PkgConfig::libxxhash)
adverb_set_compile_options(adverb_nvme)
adverb_add_program(adverb-nvme nvme/main.cpp)
target_link_libraries(adverb-nvme PRIVATE adverb_nvme adverb_sample_common)

find_package(nlohmann_json 3.9 REQUIRED)
adverb_add_program(adverb-info info/inspect.cpp info/main.cpp info/print.cpp)
target_link_libraries(adverb-info PRIVATE
  adverb_sample_common nlohmann_json::nlohmann_json PkgConfig::adverb_librdmacm)

pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
find_path(asio_headers asio.hpp REQUIRED)
add_library(adverb_embed_service STATIC embed/service.cpp)
target_link_libraries(adverb_embed_service PUBLIC adverb_sample_common)
adverb_set_compile_options(adverb_embed_service)
foreach(host epoll libuv asio)
  adverb_add_program(adverb-embed-${host} embed/${host}.cpp)
  target_link_libraries(adverb-embed-${host} PRIVATE adverb_embed_service)
endforeach()
target_link_libraries(adverb-embed-libuv PRIVATE PkgConfig::libuv)
target_include_directories(adverb-embed-asio SYSTEM PRIVATE ${asio_headers})
# Asio 1.22 looks for clang's coroutines only in their experimental header.
target_compile_definitions(adverb-embed-asio PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
# g++ refuses fences under ThreadSanitizer, and a loop on one thread needs none.
target_compile_definitions(adverb-embed-asio PRIVATE ASIO_DISABLE_FENCED_BLOCK)

adverb_add_program(adverb-perf
  perf/channel_tests.cpp
  perf/client.cpp
  perf/main.cpp
  perf/meter.cpp
  perf/pages_tests.cpp
  perf/server.cpp
  perf/verbs_tests.cpp)
target_link_libraries(adverb-perf PRIVATE adverb_sample_common)
