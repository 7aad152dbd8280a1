from gemmsmith.families.base import declared, switch

PARAMETERS = declared(switch("IgnorePicks", "a fault, which the check must find"))
