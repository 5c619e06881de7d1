// Scatter to CQE: mlx5 puts a small message in its completion, and `ibv_poll_cq` copies it out.
// Here the device has written it already, so the CPU writes the first byte again.

#include <bit>
#include <map>
#include <memory_resource>
#include <utility>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

constexpr std::uint32_t longest_scattered_bytes = 32;

struct receives {
  /// By the number that completions carry.
  std::map<std::pair<const ibv_context*, std::uint32_t>, const ibv_qp*> receivers;
  /// Tests count the allocations of the data path, in steady state.
  std::pmr::unsynchronized_pool_resource pool;
  /// For each queue pair or SRQ: its buffers' addresses by `wr_id`, oldest first.
  std::pmr::map<const void*, std::pmr::multimap<std::uint64_t, std::uint64_t>> posted{&pool};
};

std::uint64_t take_buffer(const ibv_context* context, const ibv_wc& completion) {
  const locked<receives> all;
  const auto receiver = all->receivers.find({context, completion.qp_num});
  if (receiver == all->receivers.end()) return 0;
  const ibv_qp* const qp = receiver->second;
  const auto queue = all->posted.find(qp->srq != nullptr ? static_cast<const void*>(qp->srq) : qp);
  if (queue == all->posted.end()) return 0;
  const auto [oldest, end] = queue->second.equal_range(completion.wr_id);
  return oldest != end ? queue->second.extract(oldest).mapped() : 0;
}

}  // namespace

void note_receiver(const ibv_qp* qp) {
  locked<receives> { } -> receivers[{qp->context, qp->qp_num}] = qp; }

void note_receive(const void* queue, const ibv_recv_wr& request) {
  const std::uint64_t address = request.num_sge > 0 ? request.sg_list->addr : 0;
  locked<receives> { } -> posted[queue].emplace(request.wr_id, address); }

void forget_receives(const void* queue) {
  const locked<receives> all;
  all->posted.erase(queue);
  std::erase_if(all->receivers, [queue](const auto& each) { return each.second == queue; });
}

void scatter(const ibv_context* context, const ibv_wc& completion) {
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (succeeded && (completion.opcode & IBV_WC_RECV) == 0) return;
  const std::uint64_t address = take_buffer(context, completion);
  if (address == 0 || !succeeded || completion.opcode != IBV_WC_RECV) return;
  if (completion.byte_len == 0 || completion.byte_len > longest_scattered_bytes) return;
  auto* const first = std::bit_cast<volatile unsigned char*>(address);
  const unsigned char value = *first;
  *first = value;
}

}  // namespace adverb::test::shim
