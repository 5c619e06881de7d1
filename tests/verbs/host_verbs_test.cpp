#include "support/connection.hpp"

namespace adverb::test {
namespace {

// These need a device of libibverbs.

task<device> device_under_test() {
  const connection probe = co_await connected(8);
  co_return probe.server.device();
}

CONFORMANCE_CASE("a host lends its domain and its region, and gets them back whole") {
  const device on = co_await device_under_test();
  ibv_pd* const domain = ibv_alloc_pd(on.native_handle());
  std::vector<std::byte> memory = pattern(4 * kib, 1);
  ibv_mr* const registration = ibv_reg_mr(domain, memory.data(), memory.size(),
                                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
  REQUIRE(registration != nullptr);
  {
    const protection_domain lent = must(protection_domain::borrow(*domain));
    const region exposed = must(lent.borrow_region(*registration, access::remote_read));
    CHECK(exposed.native_handle(on) == registration);
    must_fail(must(protection_domain::create({&on, 1})).borrow_region(*registration),
              errc::invalid_argument);

    queue_pair_options options = usual_options();
    options.domain = &lent;
    options.source.reset();  // Both ends must be on the one device.
    connection link = co_await connected(4 * kib, options);
    CHECK(link.server.native_handle()->pd->handle == domain->handle);
    const remote_slice from = must(link.server.describe(exposed));
    must(co_await link.client.read(link.local, from));
    CHECK(holds(link.local.bytes(), 1));
  }
  // The second would fail if adverb had left anything of its own in the domain.
  CHECK(ibv_dereg_mr(registration) == 0);
  CHECK(ibv_dealloc_pd(domain) == 0);

  ibv_context* const foreign = ibv_open_device(on.native_handle()->device);
  ibv_pd* const unusable = ibv_alloc_pd(foreign);
  check_mentions(error_of(protection_domain::borrow(*unusable), errc::no_device),
                 "rdma_get_devices");
  ibv_dealloc_pd(unusable);
  ibv_close_device(foreign);
}

CONFORMANCE_CASE("a host keeps a device's events for itself, and forwards them") {
  const device on = co_await device_under_test();
  on.leave_events_to_host();
  connection link = co_await connected();
  connection other = co_await connected();

  // An overrun of the host's own completion queue raises a real event.
  ibv_context* const context = on.native_handle();
  ibv_cq* const own = ibv_create_cq(context, 1, nullptr, nullptr, 0);
  ibv_qp_init_attr attributes{
      .send_cq = own, .recv_cq = own, .cap = {1, 64, 1, 1}, .qp_type = IBV_QPT_RC};
  ibv_qp* const pair = ibv_create_qp(link.server.domain().native_handle(on), &attributes);
  ibv_qp_attr state{.qp_state = IBV_QPS_INIT, .port_num = 1};
  REQUIRE(ibv_modify_qp(pair, &state,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
  ibv_sge element{};
  ibv_recv_wr receive{.sg_list = &element, .num_sge = 1};
  for (ibv_recv_wr* refused = nullptr;
       ibv_post_recv(pair, &receive, &refused) == 0 && ++receive.wr_id < 60;) {
  }
  state.qp_state = IBV_QPS_ERR;
  REQUIRE(ibv_modify_qp(pair, &state, IBV_QP_STATE) == 0);
  must(co_await sleep_for(50ms));
  must(co_await readable(context->async_fd));
  ibv_async_event event{};
  REQUIRE(ibv_get_async_event(context, &event) == 0);
  CHECK(event.event_type == IBV_EVENT_CQ_ERR);
  on.forward_event(event);
  ibv_ack_async_event(&event);
  ibv_destroy_qp(pair);
  ibv_destroy_cq(own);
  co_await check_alive(link);

  on.forward_event(
      {.element = {.qp = link.server.native_handle()}, .event_type = IBV_EVENT_QP_FATAL});
  co_await check_ended(link.server);
  co_await check_alive(other);
}

}  // namespace
}  // namespace adverb::test
