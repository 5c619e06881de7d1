adverb_add_layer(verbs)
adverb_add_sources(verbs data_path
  src/completion/completion_queue.cpp
  src/memory/buffer_pool.cpp
  src/queue/bulk_transfer.cpp
  src/queue/layout.cpp
  src/queue/prepared_request.cpp
  src/queue/protocol_port.cpp
  src/queue/queue_pair_state.cpp
  src/queue/scratch_operation.cpp
  src/queue/shared_receive_queue.cpp
  src/queue/work_queue.cpp)
adverb_add_sources(verbs batches src/queue/one_sided_batches.cpp)
adverb_add_sources(verbs builtin
  src/builtin/builtin_driver.cpp
  src/builtin/builtin_endpoint.cpp
  src/builtin/completion_ring.cpp
  src/builtin/frame_reader.cpp
  src/builtin/frame_writer.cpp
  src/builtin/key_table.cpp
  src/builtin/requester.cpp
  src/builtin/responder.cpp
  src/builtin/soft_queue_pair.cpp
  src/builtin/wire.cpp
  src/simulated/simulated_device.cpp
  src/simulated/simulated_ring.cpp)
adverb_add_sources(verbs control_path
  src/completion/completion_engine.cpp
  src/completion/counters.cpp
  src/completion/reactor_context.cpp
  src/core/fabric_settings.cpp
  src/core/queue_pair_address.cpp
  src/core/rejection_data.cpp
  src/core/status_errors.cpp
  src/core/work_completion.cpp
  src/device/device.cpp
  src/device/device_events.cpp
  src/device/device_place.cpp
  src/device_list.cpp
  src/ibverbs/ibverbs_driver.cpp
  src/ibverbs/ibverbs_memory.cpp
  src/ibverbs/rdma_devices.cpp
  src/memory/connection_memory.cpp
  src/memory/domain_use.cpp
  src/memory/mapping.cpp
  src/memory/memory_range.cpp
  src/memory/memory_user.cpp
  src/memory/memory_window.cpp
  src/memory/protection_domain.cpp
  src/memory/region.cpp
  src/memory/region_state.cpp
  src/memory/remote_slice.cpp
  src/queue/connection_status.cpp
  src/queue/native_queue_pair.cpp
  src/queue/queue_pair.cpp
  src/queue/queue_pair_setup.cpp
  src/queue/request_errors.cpp
  src/queue/scratch_cells.cpp
  src/queue/shared_queue_members.cpp
  src/queue/sigpipe_guard.cpp
  src/queue/stop_enforcer.cpp)
adverb_add_sources(verbs manual_connections
  src/ibverbs/manual_endpoint.cpp
  src/ibverbs/manual_queue_pair.cpp
  src/ibverbs/port_scan.cpp
  src/ibverbs/queue_pair_states.cpp
  src/ibverbs/removal_watch.cpp)
target_link_libraries(adverb_verbs
  PUBLIC adverb::runtime PkgConfig::adverb_libibverbs
  PRIVATE PkgConfig::adverb_librdmacm ${CMAKE_DL_LIBS})
