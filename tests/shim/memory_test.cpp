#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "shim/raw_verbs.hpp"

namespace adverb::test {
namespace {

PLAIN_CONFORMANCE_CASE("keys come back last in first out, and a stale one opens the new region") {
  const shim::scoped_settings settings{{.reuse_keys = true}};
  raw_pair pair;
  std::array<char, 8> memory{};
  raw<ibv_mr> first = pair.far.register_memory(memory);
  raw<ibv_mr> second = pair.far.register_memory(memory);
  const std::uint32_t first_key = first->rkey;
  const std::uint32_t second_key = second->rkey;
  CHECK(first_key != second_key);
  first.reset();
  second.reset();

  raw<ibv_mr> third = pair.far.register_memory(memory);
  CHECK(third->rkey == second_key);
  CHECK(pair.far.register_memory(memory)->rkey == first_key);
  CHECK(pair.near.write("late", memory.data(), second_key) == IBV_WC_SUCCESS);
  CHECK(std::string{memory.data()} == "late");
  third.reset();
  CHECK(pair.near.write("dead", memory.data(), second_key) == IBV_WC_REM_ACCESS_ERR);
}

PLAIN_CONFORMANCE_CASE("a key that one process frees goes to the next registration of another") {
  const shim::scoped_settings settings{{.reuse_keys = true}};
  const raw_device device{"rxe0"};
  std::array<char, 8> memory{};
  const child_outcome child = run_in_child([&] {
    const raw_device own_device{"rxe0"};
    fmt::print(stderr, "{}", own_device.register_memory(memory)->rkey);
  });
  CHECK(child.errors == std::to_string(device.register_memory(memory)->rkey));
}

PLAIN_CONFORMANCE_CASE("a refused request of a long chain is the caller's own") {
  const shim::scoped_settings settings{{.reuse_keys = true}};
  const raw_pair pair;
  ibv_sge element{address_of(pair.far.buffer.data()), 1, pair.far.region->lkey};
  std::array<ibv_recv_wr, 70> chain{};
  for (ibv_recv_wr& each : chain) each = {.next = &each + 1, .sg_list = &element, .num_sge = 1};
  chain.back().next = nullptr;
  ibv_recv_wr* bad = nullptr;
  CHECK(ibv_post_recv(pair.far.qp.get(), chain.data(), &bad) != 0);
  CHECK(bad - chain.data() == 63);
  CHECK(element.lkey == pair.far.region->lkey);
}

PLAIN_CONFORMANCE_CASE("a window is bound over a reused key, invalidated, and bound again") {
  const shim::scoped_settings settings{{.reuse_keys = true}};
  raw_pair pair;
  const raw<ibv_mw> window =
      own(ibv_alloc_mw(pair.far.domain.get(), IBV_MW_TYPE_2), ibv_dealloc_mw);
  const char* const target = pair.far.buffer.data();
  for (const std::string_view text : {"one", "two"}) {
    const std::uint32_t key = ibv_inc_rkey(window->rkey);
    ibv_send_wr bind{.opcode = IBV_WR_BIND_MW};
    bind.bind_mw = {
        window.get(), key, {pair.far.region.get(), address_of(target), 8, IBV_ACCESS_REMOTE_WRITE}};
    REQUIRE(pair.far.perform(bind) == IBV_WC_SUCCESS);
    window->rkey = key;
    CHECK(pair.near.write(text, target, key) == IBV_WC_SUCCESS);
    CHECK(std::string{target} == text);
    ibv_send_wr invalidate{.opcode = IBV_WR_LOCAL_INV};
    invalidate.invalidate_rkey = key;
    REQUIRE(pair.far.perform(invalidate) == IBV_WC_SUCCESS);
  }
  CHECK(pair.near.write("dead", target, window->rkey) == IBV_WC_REM_ACCESS_ERR);
}

PLAIN_CONFORMANCE_CASE("a device can lack windows, limit regions, and refuse them") {
  const raw_device device{"rxe0"};
  std::array<char, 8> memory{};
  const shim::scoped_settings small{{.no_windows = true, .max_mr_size = 4}};
  ibv_device_attr attributes{};
  REQUIRE(ibv_query_device(device.context.get(), &attributes) == 0);
  CHECK(attributes.max_mw == 0);
  CHECK(attributes.max_mr_size == 4);
  CHECK(error_of(ibv_alloc_mw(device.domain.get(), IBV_MW_TYPE_2)) == EOPNOTSUPP);
  CHECK(error_of(ibv_reg_mr(device.domain.get(), memory.data(), 5, 0)) == EINVAL);
  CHECK(device.register_memory({memory.data(), 4})->length == 4);
  const shim::scoped_settings refusing{{.registration_error = EFAULT}};
  CHECK(error_of(ibv_reg_mr(device.domain.get(), memory.data(), 4, 0)) == EFAULT);
}

constexpr std::uint64_t unmapped_iova = 0x1000'0000'0010;

raw<ibv_mr> register_dma_buf(const raw_device& device, int fd) {
  REQUIRE(::ftruncate(fd, 3 * 4096L) == 0);
  return own(ibv_reg_dmabuf_mr(device.domain.get(), 4096 + 16, 5000, unmapped_iova, fd, all_rights),
             ibv_dereg_mr);
}

PLAIN_CONFORMANCE_CASE("a dma-buf is reached at its iova, and its region shows the offset") {
  const shim::scoped_settings settings{{.reuse_keys = true, .dma_buf = true}};
  raw_pair pair;
  const file_descriptor memory{::memfd_create("dma-buf", MFD_CLOEXEC)};
  const raw<ibv_mr> region = register_dma_buf(pair.far, memory.get());
  CHECK(address_of(region->addr) == 4096 + 16);
  CHECK(error_of(ibv_reg_dmabuf_mr(pair.far.domain.get(), 0, 8, 1, memory.get(), 0)) == EINVAL);

  pair.near.buffer = {'g', 'p', 'u'};
  CHECK(pair.near.transfer(IBV_WR_RDMA_WRITE, 3, unmapped_iova + 4500, region->rkey) ==
        IBV_WC_SUCCESS);
  std::string written(3, ' ');
  CHECK(::pread(memory.get(), written.data(), 3, 4096 + 16 + 4500) == 3);
  CHECK(written == "gpu");
}

PLAIN_CONFORMANCE_CASE("polling touches the buffer of a receive of up to 32 bytes") {
  const auto receive_in_dma_buf = [](std::uint32_t length) {
    return run_in_child([length] {
      std::signal(SIGSEGV, SIG_DFL);
      const shim::scoped_settings settings{{.dma_buf = true, .scatter_to_cqe = true}};
      raw_pair pair;
      const file_descriptor memory{::memfd_create("dma-buf", MFD_CLOEXEC)};
      const raw<ibv_mr> region = register_dma_buf(pair.far, memory.get());
      pair.far.post_receive({unmapped_iova, 64, region->lkey});
      pair.near.transfer(IBV_WR_SEND, length);
      if (pair.far.next_completion().value().byte_len != length) std::abort();
    });
  };
  CHECK(receive_in_dma_buf(33).exit_code == 0);
  CHECK(receive_in_dma_buf(32).signal == SIGSEGV);
}

}  // namespace
}  // namespace adverb::test
