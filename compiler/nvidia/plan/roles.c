// Shares the producer's work among its warps.
//
// A warp issues an instruction only every few cycles, and a fast product leaves it a few hundred
// cycles for each stage. So TMA and copies go to different warps, each of which runs a short loop
// of its own, rather than all of them branching through one long one.
#include "compiler/nvidia/plan/plan.h"

// Shifting rows takes all four warps. So does gathering them for one warpgroup, whose block shares
// its SM and has too few registers for two warps to keep the addresses.
static bool is_worth_dividing(const Plan *plan) {
    bool has_tma = false;
    IR_WALK (op, plan->function->body) {
        const ValuePlan *value = op->code == IR_LOAD ? plan_of(plan, op->results[0]) : NULL;
        if (!value || !value->load_group || !value->load_group->has_producer)
            continue;
        const PipelinedLoad *load = value->pipelined_load;
        bool is_gathered = !load->by_tma && !load->is_vector;
        TRY(!load->is_shifted && !(is_gathered && plan->thread_bits == WARPGROUP_BITS));
        has_tma |= load->by_tma;
    }
    return has_tma;
}

static void add_role(Plan *plan, ProducerRole role) {
    role.index = plan->roles.count;
    LIST_PUSH(plan->arena, &plan->roles, role);
}

void plan_roles(Plan *plan) {
    if (!plan->has_producer)
        return;
    if (plan->producer_copies && is_worth_dividing(plan)) {
        add_role(plan,
                 (ProducerRole){.name = "copiers", .thread_bits = LANE_BITS + 1, .copies = true});
        add_role(plan, (ProducerRole){.name = "producer", .first_warp = 3, .issues_tma = true});
    } else {
        add_role(plan, (ProducerRole){.name = "producer",
                                      .thread_bits = plan->producer_copies ? WARPGROUP_BITS : 0,
                                      .issues_tma = true,
                                      .copies = true});
    }
}

// Finding a tile's place takes a few divisions, during which the tensor cores would stand idle.
void plan_storer(Plan *plan) {
    for (int i = 0; i < plan->tma_stores.count; i++)
        if (plan->tma_stores.items[i].tma.guards.count || plan->tma_stores.items[i].is_read)
            return;
    if (plan->roles.items[0].thread_bits == WARPGROUP_BITS ||
        plan->threads < (1 << plan->thread_bits) + (1 << WARPGROUP_BITS) ||
        first_wait(plan->function->body) || !plan_storer_slice(plan))
        return;
    plan->has_storer = true;
    add_role(plan,
             (ProducerRole){
                 .name = "storer", .first_warp = 2, .thread_bits = LANE_BITS, .stores = true});
}

// A rare copy is left to the thread that would have issued the TMA load.
const ProducerRole *copier_of(const Plan *plan, const PipelinedLoad *load) {
    const ProducerRole *role = plan->roles.items;
    if (!is_copied(load))
        return NULL;
    while (!(is_often_copied(load) ? role->copies : role->issues_tma))
        role++;
    return role;
}

// Where one role does all, vectors are left to its first two warps if the others have tiles to
// fetch by TMA.
int copying_bits(const Plan *plan, const PipelinedLoad *load) {
    const LoadGroup *group = plan_of(plan, load->op->results[0])->load_group;
    int bits = copier_of(plan, load)->thread_bits;
    bool by_tma = load->is_vector && bits == WARPGROUP_BITS;
    for (int i = 0; i < group->loads.count; i++)
        by_tma &= group->loads.items[i]->by_tma || group->loads.items[i]->is_vector;
    return bits - by_tma;
}

bool role_copies_into(const ProducerRole *role, const StageBuffer *buffer) {
    return buffer->copiers >> role->index & 1;
}
