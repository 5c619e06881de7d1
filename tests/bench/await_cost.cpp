// Repeats one operation of 64 bytes on a device that completes at once, by hand or by `co_await`.
// Counting its instructions for two numbers of operations gives the cost of one.
//
// usage: adverb-bench-await-cost by-hand|write|execute|recv IN_FLIGHT OPERATIONS

#include <adverb/adverb.hpp>

#include <array>
#include <map>
#include <string>
#include <vector>

namespace {

using adverb::task;

/// Takes the place of the built-in device's data path.
struct null_device {
  static int post_send(ibv_qp* /*qp*/, ibv_send_wr* first, ibv_send_wr** /*refused*/) {
    for (const ibv_send_wr* each = first; each != nullptr; each = each->next) {
      if ((each->send_flags & IBV_SEND_SIGNALED) == 0) continue;
      ring[posted++ % ring.size()] = each->wr_id;
    }
    return 0;
  }

  static int post_recv(ibv_qp* /*qp*/, ibv_recv_wr* first, ibv_recv_wr** /*refused*/) {
    for (const ibv_recv_wr* each = first; each != nullptr; each = each->next) {
      ring[posted++ % ring.size()] = each->wr_id;
    }
    return 0;
  }

  static int poll_cq(ibv_cq* /*queue*/, int room, ibv_wc* into) {
    int count = 0;
    for (; count < room && polled != posted; ++count) {
      into[count].wr_id = ring[polled++ % ring.size()];
      into[count].status = IBV_WC_SUCCESS;
    }
    return count;
  }

  static inline std::array<std::uint64_t, 256> ring;
  static inline std::uint32_t posted = 0;
  static inline std::uint32_t polled = 0;
};

struct workload {
  adverb::queue_pair& qp;
  const adverb::region& memory;
  adverb::remote_slice remote;
  std::size_t in_flight;
  std::size_t rounds;
};

/// As perftest does it: each write is posted and signalled by itself, and polled for in batches.
void write_by_hand(const workload& work) {
  ibv_qp* const qp = work.qp.native_handle();
  const ibv_mr& memory = *work.memory.native_handle(work.qp.device());
  std::array<ibv_wc, 32> completions;
  ibv_sge element{};
  ibv_send_wr request{.sg_list = &element,
                      .num_sge = 1,
                      .opcode = IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED};
  for (std::size_t round = 0; round < work.rounds; ++round) {
    for (std::size_t i = 0; i < work.in_flight; ++i) {
      element = {reinterpret_cast<std::uintptr_t>(memory.addr), 64, memory.lkey};
      request.wr_id = i;
      request.wr.rdma = {work.remote.address(), work.remote.key()};
      ibv_send_wr* refused = nullptr;
      if (ibv_post_send(qp, &request, &refused) != 0) std::abort();
    }
    for (std::size_t done = 0; done < work.in_flight;) {
      const int count = ibv_poll_cq(qp->send_cq, completions.size(), completions.data());
      if (count < 0) std::abort();
      for (const ibv_wc& each : std::span{completions}.first(static_cast<std::size_t>(count))) {
        if (each.status != IBV_WC_SUCCESS) std::abort();
        ++done;
      }
    }
  }
}

task<void> write_awaited(const workload& work) {
  for (std::size_t round = 0; round < work.rounds; ++round) {
    const auto done = co_await work.qp.write(work.memory, work.remote);
    if (!done) std::abort();
  }
}

task<void> execute_prepared(const workload& work) {
  adverb::send_request write = work.qp.prepare_write(work.memory, work.remote);
  for (std::size_t round = 0; round < work.rounds; ++round) {
    const auto done = co_await write.execute();
    if (!done) std::abort();
  }
}

task<void> receive_awaited(const workload& work) {
  for (std::size_t round = 0; round < work.rounds; ++round) {
    const auto done = co_await work.qp.recv(work.memory);
    if (!done) std::abort();
  }
}

task<void> measure(std::string way, std::size_t in_flight, std::size_t operations) {
  adverb::listener listener = (co_await adverb::listen("tcp://127.0.0.1:0")).value();
  auto [client, server] = co_await adverb::when_all(
      adverb::connect(listener.local_address(), {.max_inline_bytes = 0}), listener.accept());
  const adverb::region memory = client.value().domain().allocate(64).value();
  ibv_context_ops& table = client->device().native_handle()->ops;
  table.post_send = null_device::post_send;
  table.post_recv = null_device::post_recv;
  table.poll_cq = null_device::poll_cq;

  const workload work{*client, memory, {4096, 64, 1}, in_flight, operations / in_flight};
  if (way == "by-hand") co_return write_by_hand(work);
  const std::map<std::string, task<void> (*)(const workload&)> awaited{
      {"write", write_awaited}, {"execute", execute_prepared}, {"recv", receive_awaited}};
  std::vector<task<void>> lanes;
  while (lanes.size() < in_flight) lanes.push_back(awaited.at(way)(work));
  co_await adverb::when_all(std::move(lanes));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3) return 2;
  adverb::reactor{}.run(measure(words[0], std::stoul(words[1]), std::stoul(words[2])));
}
