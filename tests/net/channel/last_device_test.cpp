#include "support/channel_pair.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

// This deletes every device of the VM, so it needs a process that has used none of them.

/// Leaves rxe0 as the only device, and in the end makes all three anew.
struct one_device_only {
  one_device_only() {
    output_of("rdma link delete rxe1");
    output_of("rdma link delete siw0");
  }
  one_device_only(const one_device_only&) = delete;
  ~one_device_only() {
    output_of("rdma link add rxe0 type rxe netdev roce0");
    output_of("rdma link add rxe1 type rxe netdev roce1");
    output_of("rdma link add siw0 type siw netdev iwarp0");
    output_of("chmod -R a+rw /dev/infiniband");
  }
};

CONFORMANCE_CASE("deleting a host's only device returns while the program lives on") {
  const one_device_only lonely;
  channel_listener server = must(co_await channel::listen("rdma://10.77.0.1:0"));
  channel_pair link = co_await channels_to(server, {});
  co_await check_alive(link);

  process deletion{"rdma link delete rxe0"};
  co_await check_succeeds(deletion);
  must_fail(co_await link.client.receive(), {errc::device_failure, errc::disconnected});
  must_fail(co_await server.accept(), errc::device_failure);

  channel_listener fallback = must(co_await channel::listen("tcp://127.0.0.1:0"));
  channel_pair again = co_await channels_to(fallback, {});
  co_await check_alive(again);
}

}  // namespace
}  // namespace adverb::test
