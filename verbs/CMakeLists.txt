adverb_add_layer(verbs
  src/buffer_pool.cpp
  src/builtin/builtin_driver.cpp
  src/builtin/builtin_endpoint.cpp
  src/builtin/builtin_queue_pair.cpp
  src/builtin/completion_ring.cpp
  src/builtin/frame_stream.cpp
  src/builtin/key_table.cpp
  src/builtin/requester.cpp
  src/builtin/responder.cpp
  src/builtin/socket_link.cpp
  src/builtin/wire.cpp
  src/bulk_transfer.cpp
  src/completion_engine.cpp
  src/device.cpp
  src/ibverbs_driver.cpp
  src/prepared_request.cpp
  src/protection_domain.cpp
  src/queue_pair.cpp
  src/queue_pair_setup.cpp
  src/queue_pair_state.cpp
  src/queue_pair_teardown.cpp
  src/remote_slice.cpp
  src/request_errors.cpp
  src/work_completion.cpp)
target_link_libraries(adverb_verbs
  PUBLIC adverb::runtime PkgConfig::libibverbs
  PRIVATE PkgConfig::librdmacm)
