#include <thread>

#include "shim/raw_verbs.hpp"

namespace adverb::test {
namespace {

PLAIN_CONFORMANCE_CASE("slow verbs take their time, and registration can be slow alone") {
  using std::chrono::steady_clock;
  constexpr std::chrono::milliseconds delay{500};
  const raw_device device{"rxe0"};
  std::array<char, 8> memory{};
  const auto time_of = [](const auto& work) {
    const auto start = steady_clock::now();
    work();
    return steady_clock::now() - start;
  };
  const auto domain_and_back = [&] { own(ibv_alloc_pd(device.context.get()), ibv_dealloc_pd); };
  {
    const shim::scoped_settings slow{{.delay = delay}};
    CHECK(time_of(domain_and_back) >= 2 * delay);
  }
  const shim::scoped_settings slow{{.registration_delay = delay}};
  CHECK(time_of([&] { device.register_memory(memory); }) >= 2 * delay);
  CHECK(time_of(domain_and_back) < 2 * delay);
}

PLAIN_CONFORMANCE_CASE("the log has each call with its device, thread and arguments") {
  using shim::verb;
  shim::call_log log;
  const raw_pair pair;
  const std::vector<shim::call> registrations = log.calls(verb::register_memory);
  REQUIRE(registrations.size() == 2);
  CHECK(registrations[0].device == "rxe1");
  CHECK(registrations[0].size == 64);
  CHECK(registrations[0].access == all_rights);
  CHECK((registrations[0].thread == std::this_thread::get_id()));
  CHECK(log.calls(verb::create_cq).at(1).size == 255);
  CHECK(log.calls(verb::create_qp).at(1).capacities.max_recv_wr == 63);
  const shim::call last = log.calls().back();
  CHECK(last.attributes.qp_state == IBV_QPS_RTS);
  CHECK((last.mask & IBV_QP_SQ_PSN) != 0);

  log.clear();
  ibv_port_attr port{};
  std::thread{[&] { ibv_query_port(pair.far.context.get(), 1, &port); }}.join();
  REQUIRE(log.calls().size() == 1);
  CHECK((log.calls(verb::query_port).at(0).thread != std::this_thread::get_id()));
}

PLAIN_CONFORMANCE_CASE("sizes are rounded up, and too large a queue is refused") {
  const raw_device device{"rxe0"};
  const shim::scoped_settings settings{
      {.round_sizes = true, .largest_cq = 1023, .send_queue_blocks = 1024}};
  const auto cq_of = [&](int size) {
    return ibv_create_cq(device.context.get(), size, nullptr, nullptr, 0);
  };
  CHECK(own(cq_of(512), ibv_destroy_cq)->cqe == 1023);
  CHECK(error_of(cq_of(1024)) == ENOMEM);

  ibv_qp_cap plain{200, 100, 1, 1, 0};
  own(device.create_qp(plain), ibv_destroy_qp);
  CHECK(plain.max_send_wr == 256);
  CHECK(plain.max_recv_wr == 128);
  ibv_qp_cap with_inline{256, 100, 1, 1, 96};
  CHECK(error_of(device.create_qp(with_inline)) == ENOMEM);
  with_inline.max_send_wr = 200;
  own(device.create_qp(with_inline), ibv_destroy_qp);
  CHECK(with_inline.max_send_wr == 204);
}

struct thread_domain {
  explicit thread_domain(const raw_device& device) {
    ibv_td_init_attr none{};
    threads = own(ibv_alloc_td(device.context.get(), &none), ibv_dealloc_td);
    ibv_parent_domain_init_attr parts{.pd = device.domain.get(), .td = threads.get()};
    parent = own(ibv_alloc_parent_domain(device.context.get(), &parts), ibv_dealloc_pd);
  }

  raw<ibv_td> threads{nullptr, nullptr};
  raw<ibv_pd> parent{nullptr, nullptr};
};

PLAIN_CONFORMANCE_CASE("a queue pair works in a thread domain, which outlives it") {
  raw_end near{"rxe1"};
  const raw_end far{"rxe0"};
  ibv_td_init_attr none{};
  CHECK(error_of(ibv_alloc_td(near.context.get(), &none)) == EOPNOTSUPP);

  const shim::scoped_settings settings{{.thread_domains = true}};
  const thread_domain domain{near};
  near.remake_qp(domain.parent.get());
  CHECK(shim::thread_domain_of(near.qp.get()) == domain.threads.get());
  CHECK(shim::thread_domain_of(far.qp.get()) == nullptr);
  REQUIRE(near.connect(far, 1, 1) == 0);
  REQUIRE(far.connect(near, 1, 1) == 0);
  CHECK(near.write("td", far.buffer.data(), far.region->rkey) == IBV_WC_SUCCESS);
  CHECK(ibv_dealloc_pd(domain.parent.get()) == EBUSY);
  CHECK(ibv_dealloc_td(domain.threads.get()) == EBUSY);
  near.qp.reset();
}

PLAIN_CONFORMANCE_CASE("a second thread that posts in a thread domain aborts") {
  check_aborts("two threads posted", [] {
    const shim::scoped_settings settings{{.thread_domains = true}};
    raw_end end{"rxe0"};
    const thread_domain domain{end};
    end.remake_qp(domain.parent.get());
    end.connect(end, 1, 1);
    end.post_receive({});
    std::thread{[&] { end.post_receive({}); }}.join();
  });
}

}  // namespace
}  // namespace adverb::test
