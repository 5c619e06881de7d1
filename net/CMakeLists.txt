adverb_add_layer(net)
adverb_add_sources(net data_path
  src/channel/channel_operations.cpp
  src/channel/channel_state.cpp
  src/channel/link/packet_inbox.cpp
  src/channel/link/packet_outbox.cpp
  src/channel/link/packet_sizer.cpp
  src/channel/message/message_reader.cpp
  src/channel/message/message_writer.cpp
  src/channel/message/record_input.cpp
  src/transport/shm/lane.cpp
  src/transport/shm/ring_link.cpp
  src/transport/shm/ring_poller.cpp
  src/transport/tcp/socket_link.cpp)
adverb_add_sources(net transfers
  src/channel/channel_transfers.cpp
  src/channel/link/progress_meter.cpp
  src/channel/link/window_estimator.cpp
  src/channel/message/memory_budget.cpp
  src/channel/transfer/transfer_pacer.cpp)
adverb_add_sources(net calls
  src/rendezvous/recv_buf_resp_extra.cpp
  src/rendezvous/rendezvous.cpp
  src/rendezvous/rendezvous_client.cpp
  src/rpc/call_table.cpp
  src/rpc/notice_queue.cpp
  src/rpc/reply_backlog.cpp
  src/rpc/rpc_client.cpp
  src/rpc/rpc_client_state.cpp
  src/rpc/rpc_server.cpp
  src/rpc/rpc_session.cpp
  src/rpc/rpc_session_admission.cpp
  src/rpc/rpc_wire.cpp)
adverb_add_sources(net streams
  src/rpc/client_stream.cpp
  src/rpc/rpc_stream.cpp
  src/rpc/served_stream.cpp
  src/rpc/stream_inbox.cpp
  src/rpc/stream_outbox.cpp
  src/rpc/stream_state.cpp)
adverb_add_sources(net reconnecting
  src/rpc/reconnecting_client.cpp
  src/rpc/server_set.cpp)
adverb_add_sources(net segments
  src/transfer/owner/engine_state.cpp
  src/transfer/owner/own_addresses.cpp
  src/transfer/owner/segment_state.cpp
  src/transfer/owner/session.cpp
  src/transfer/owner/transfer_engine.cpp
  src/transfer/protocol/lease_token.cpp
  src/transfer/protocol/rail_settings.cpp
  src/transfer/protocol/segment_file.cpp
  src/transfer/protocol/transfer_wire.cpp)
adverb_add_sources(net rails
  src/transfer/initiator/checked_plan.cpp
  src/transfer/initiator/peer_state.cpp
  src/transfer/initiator/rail.cpp
  src/transfer/initiator/rail_handshake.cpp
  src/transfer/initiator/request_log.cpp
  src/transfer/initiator/routes.cpp
  src/transfer/initiator/running_transfer.cpp
  src/transfer/initiator/striper.cpp
  src/transfer/initiator/transfer_peer.cpp
  src/transfer/initiator/transfer_terms.cpp
  src/transfer/initiator/transfer_work.cpp)
adverb_add_sources(net control_path
  src/channel/channel.cpp
  src/channel/channel_connect.cpp
  src/channel/channel_control.cpp
  src/channel/channel_handshake.cpp
  src/channel/grant/grant.cpp
  src/channel/grant/grant_book.cpp
  src/channel/grant/window_pool.cpp
  src/channel/link/channel_wire.cpp
  src/channel/link/packet_memory.cpp
  src/channel/secret/secret_proof.cpp
  src/channel/secret/shared_secret.cpp
  src/channel/server/channel_listener.cpp
  src/channel/server/channel_server.cpp
  src/connect/address.cpp
  src/connect/connect.cpp
  src/connect/connection_request.cpp
  src/connect/dial.cpp
  src/connect/listener.cpp
  src/connect/listener_state.cpp
  src/connect/resolver.cpp
  src/connect/transport_choice.cpp
  src/simulation.cpp
  src/transport/challenge_book.cpp
  src/transport/link_acceptor.cpp
  src/transport/link_greeter.cpp
  src/transport/shm/file_passing.cpp
  src/transport/shm/shared_file.cpp
  src/transport/shm/shm_transport.cpp
  src/transport/sim/cable.cpp
  src/transport/sim/fabric.cpp
  src/transport/sim/node.cpp
  src/transport/tcp/tcp_transport.cpp
  src/transport/transport_list.cpp)
adverb_add_sources(net rdma
  src/transport/rdma/cm_acceptor.cpp
  src/transport/rdma/cm_addresses.cpp
  src/transport/rdma/cm_client.cpp
  src/transport/rdma/cm_endpoint.cpp
  src/transport/rdma/cm_id.cpp
  src/transport/rdma/direct_acceptor.cpp
  src/transport/rdma/direct_client.cpp
  src/transport/rdma/direct_endpoint.cpp
  src/transport/rdma/host_ports.cpp
  src/transport/rdma/path_probe.cpp
  src/transport/rdma/setup_wire.cpp)
target_link_libraries(adverb_net PUBLIC adverb::verbs
  PRIVATE PkgConfig::adverb_librdmacm PkgConfig::adverb_libsodium)
