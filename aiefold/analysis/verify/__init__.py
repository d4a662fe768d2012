"""Can one design or stream replace another?"""
