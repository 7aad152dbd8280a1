import pickle
from dataclasses import replace

from gemmsmith.core.datatype import DataType as T
from gemmsmith.formats.workloads.projections import Experts, Projection, Use, shapes_of

PLAIN = Projection(T.BF16, (128, 128), 256, activation="swiglu")


def test_a_plain_projection_keeps_the_text_and_the_pickle_that_were_stored():
    text = "dtype=bf16, widths=(128, 128), k=256, bias=False, activation='swiglu', residual=False, transposed=False"
    assert repr(PLAIN) == f"{PLAIN}" == f"Projection({text}, packed=False)"
    assert repr(replace(PLAIN, weights="int4", group_size=32)).endswith("packed=False, weights='int4', group_size=32)")
    earlier = replace(PLAIN)
    del vars(earlier)["weights"], vars(earlier)["group_size"]
    loaded = pickle.loads(pickle.dumps(earlier))
    assert (loaded, hash(loaded), loaded.call(3)) == (PLAIN, hash(PLAIN), PLAIN.call(3))


def test_experts_and_quantised_projections_give_the_rows_of_a_table(read):
    experts = Experts(T.BF16, 8, 2, 128, 256, "geglu", "int4", 64)
    uses = [Use("up", replace(PLAIN, weights="mxfp4")), Use("experts", experts, 3), Use("more", experts, 2)]
    assert shapes_of(uses, [(1, 64)]) == read(
        "name,op,m,n,k,activation,weights,group_size,experts,top_k,count,source\n"
        "up,linear,256,1..64,256,swiglu,mxfp4,,,,1,pytorch\n"
        "experts,moe,128,1..64,256,geglu,int4,64,8,2,5,pytorch\n"
    )
