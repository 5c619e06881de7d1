#pragma once

// Devices, registered memory, work requests and queue pairs.

#include <adverb/verbs/buffer_pool.hpp>
#include <adverb/verbs/counters.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/memory_source.hpp>
#include <adverb/verbs/prepared_request.hpp>
#include <adverb/verbs/private_data.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_address.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/rdma_port.hpp>
#include <adverb/verbs/region.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>
#include <adverb/verbs/shared_receive_queue.hpp>
#include <adverb/verbs/transfer.hpp>
#include <adverb/verbs/transport.hpp>
#include <adverb/verbs/work_completion.hpp>
#include <adverb/verbs/work_request.hpp>
