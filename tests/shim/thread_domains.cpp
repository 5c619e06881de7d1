// Protection domains, and the thread domains and parent domains that Soft-RoCE lacks.

#include <algorithm>
#include <map>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

struct parent {
  const ibv_pd* protection;
  const ibv_td* threads;
};

struct domains {
  /// The thread that has posted to each, since it last had no queue pair.
  std::map<const ibv_td*, std::thread::id> posters;
  std::map<const ibv_pd*, parent> parents;
  std::map<const ibv_qp*, const ibv_pd*> members;

  [[nodiscard]] const ibv_td* of(const ibv_qp* qp) const {
    const auto found = members.find(qp);
    return found != members.end() ? parents.at(found->second).threads : nullptr;
  }
};

ibv_td* allocate_thread_domain(ibv_context* context, ibv_td_init_attr* /*attributes*/) {
  if (!settings_of(context)->thread_domains) return refuse(EOPNOTSUPP);
  auto* const made = new ibv_td{context};
  locked<domains> {
  } -> posters.try_emplace(made);
  return made;
}

int deallocate_thread_domain(ibv_td* threads) {
  const locked<domains> all;
  for (const auto& [domain, its] : all->parents) {
    if (its.threads == threads) return EBUSY;
  }
  all->posters.erase(threads);
  delete threads;
  return 0;
}

ibv_pd* allocate_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attributes) {
  if (!settings_of(context)->thread_domains) return refuse(EOPNOTSUPP);
  if (attributes->pd == nullptr) return refuse(EINVAL);
  // The provider reads only the context and the kernel's handle, so a copy is the same domain.
  auto* const made = new ibv_pd{*attributes->pd};
  locked<domains> {
  } -> parents[made] = {attributes->pd, attributes->td};
  return made;
}

/// Returns an errno value, or nothing if the provider is to free the domain.
std::optional<int> deallocate_parent_domain(ibv_pd* domain) {
  const locked<domains> all;
  for (const auto& [other, its] : all->parents) {
    if (its.protection == domain) return EBUSY;
  }
  if (!all->parents.contains(domain)) return std::nullopt;
  for (const auto& [qp, its_domain] : all->members) {
    if (its_domain == domain) return EBUSY;
  }
  all->parents.erase(domain);
  delete domain;
  return 0;
}

}  // namespace

void replace_thread_domain_operations(verbs_context& operations) {
  operations.alloc_td = allocate_thread_domain;
  operations.dealloc_td = deallocate_thread_domain;
  operations.alloc_parent_domain = allocate_parent_domain;
}

void join_thread_domain(const ibv_qp* qp, const ibv_pd* domain) {
  const locked<domains> all;
  if (all->parents.contains(domain)) all->members[qp] = domain;
}

void leave_thread_domain(const ibv_qp* qp) {
  const locked<domains> all;
  const ibv_td* const threads = all->of(qp);
  all->members.erase(qp);
  const auto shares_it = [&](const auto& member) { return all->of(member.first) == threads; };
  if (threads != nullptr && std::ranges::none_of(all->members, shares_it))
    all->posters[threads] = {};
}

void check_posting_thread(const ibv_qp* qp) {
  const locked<domains> all;
  const ibv_td* const threads = all->of(qp);
  if (threads == nullptr) return;
  std::thread::id& poster = all->posters[threads];
  if (poster == std::thread::id{}) poster = std::this_thread::get_id();
  if (poster != std::this_thread::get_id())
    die("two threads posted to the queue pairs of one thread domain");
}

const ibv_td* thread_domain_of(const ibv_qp* qp) {
  return locked<domains> { } -> of(qp); }

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  begin(context, {verb::allocate_domain});
  return REAL(ibv_alloc_pd)(context);
}

int ibv_dealloc_pd(ibv_pd* pd) {
  begin(pd->context, {verb::deallocate_domain});
  if (const std::optional<int> status = deallocate_parent_domain(pd)) return *status;
  return REAL(ibv_dealloc_pd)(pd);
}

}  // extern "C"

}  // namespace adverb::test::shim
