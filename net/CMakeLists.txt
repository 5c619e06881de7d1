adverb_add_layer(net
  src/address.cpp
  src/cm_endpoint.cpp
  src/cm_id.cpp
  src/connect.cpp
  src/connection_request.cpp
  src/listener.cpp
  src/rdma_transport.cpp
  src/resolver.cpp
  src/tcp_transport.cpp)
target_link_libraries(adverb_net PUBLIC adverb::verbs PRIVATE PkgConfig::librdmacm)
