/* Gives each run's rows their addresses, and merges the two lists. */
#include "tool/diff/line_up.h"

struct listed {
    const struct row *row;
    struct row_address address;
};

typedef VECTOR(struct listed) listing;

struct lister {
    const matches *requests;
    VECTOR(uint32_t) match_of;    /* its place + 1, by request */
    struct map owners;            /* a key and a match */
    VECTOR(uint64_t) passes_with; /* by owner */
    bool has_parted;              /* a pass so far had a token that is not compared */
    listing rows;
};

static int by_key_and_address(const struct listed *left, const struct listed *right)
{
    int orders[] = {ORDER(left->row->key, right->row->key),
                    ORDER(left->address.kind, right->address.kind),
                    ORDER(left->address.first, right->address.first),
                    ORDER(left->address.last, right->address.last),
                    ORDER(left->row->position, right->row->position)};
    return first_order(orders, COUNT_OF(orders));
}

static int by_key_address_and_time(const void *a, const void *b)
{
    int order = by_key_and_address(a, b);
    return order ? order : ORDER(((const struct listed *)a)->row, ((const struct listed *)b)->row);
}

static uint64_t match_of(const struct lister *lister, const struct row *row)
{
    return row->request < lister->match_of.count ? lister->match_of.items[row->request] : 0;
}

/* Returns whether all of the pass's tokens are compared, and gives the address of its other rows.
 */
static bool list_token_rows(struct lister *lister, const struct row *first, const struct row *end,
                            struct row_address *pass)
{
    bool is_whole = true;
    *pass = (struct row_address){IN_OTHER_PASS, UINT64_MAX, 0};
    for (const struct row *row = first; row < end; row++) {
        if (row->no_token)
            continue;
        uint64_t match = match_of(lister, row);
        if (!match || row->position >= lister->requests->items[match - 1].end) {
            is_whole = false;
            continue;
        }
        uint64_t token = match << 32 | row->position;
        *pass =
            (struct row_address){IN_TOKEN_PASS, MIN(pass->first, token), MAX(pass->last, token)};
        if (row->key != NO_KEY)
            *vector_push(&lister->rows) =
                (struct listed){row, {AT_TOKEN, match - 1, row->position}};
    }
    return is_whole;
}

/* A pass without tokens, such as a vocoder's, is its request's next. If it has no request, it may
 * follow from any pass before it. */
static void list_pass(struct lister *lister, const struct row *first, const struct row *end)
{
    struct row_address address;
    bool is_whole = list_token_rows(lister, first, end, &address);
    lister->has_parted |= !is_whole;
    uint64_t match = match_of(lister, first);
    if (address.kind != IN_OTHER_PASS  ? !is_whole
        : first->request != NO_REQUEST ? !match
                                       : lister->has_parted)
        return;
    for (const struct row *row = first; row < end; row++) {
        if (!row->no_token || row->key == NO_KEY)
            continue;
        if (address.kind == IN_OTHER_PASS && (row == first || row[-1].order != row->order)) {
            uint64_t owner[] = {row->key, match};
            address.first =
                (*vector_at(&lister->passes_with, map_number_of(&lister->owners, owner)))++;
            address.last = match;
        }
        *vector_push(&lister->rows) = (struct listed){row, address};
    }
}

static listing list_rows(const struct run *run, const matches *requests, bool is_a)
{
    struct lister lister = {requests};
    for (uint32_t i = 0; i < requests->count; i++)
        *vector_at(&lister.match_of, is_a ? requests->items[i].a : requests->items[i].b) = i + 1;
    const struct row *all = run->rows->all.items;
    for (size_t start = 0, end = 0; start < run->rows->all.count; start = end) {
        while (end < run->rows->all.count && all[end].pass == all[start].pass)
            end++;
        list_pass(&lister, &all[start], &all[end]);
    }
    listing rows = lister.rows;
    vector_sort(&rows, by_key_address_and_time);

    /* A position that was computed again, as after a rejected draft, counts as it was last. */
    size_t kept = 0;
    for (size_t i = 0; i < rows.count; i++) {
        if (i + 1 == rows.count || by_key_and_address(&rows.items[i], &rows.items[i + 1]) != 0)
            rows.items[kept++] = rows.items[i];
    }
    rows.count = kept;
    return rows;
}

lined_up_rows line_up(const struct run *a, const struct run *b, const matches *requests)
{
    listing left = list_rows(a, requests, true);
    listing right = list_rows(b, requests, false);
    lined_up_rows all = {0};
    size_t next = 0;
    vector_each (own, &left) {
        while (next < right.count && by_key_and_address(own, &right.items[next]) > 0)
            next++;
        bool has_partner = next < right.count && by_key_and_address(own, &right.items[next]) == 0;
        *vector_push(&all) =
            (struct lined_up){own->row, has_partner ? right.items[next].row : NULL, own->address};
    }
    release(left.items);
    release(right.items);
    return all;
}
