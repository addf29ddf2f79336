"""Models for the tests. Each distinct one costs a compile, so the tests share a few."""

from carl_taichi.articulated.tasks import TASKS

CHEETAH = TASKS["halfcheetah"].model_path.read_text()


def edited(text, *changes):
    for old, new in changes:
        assert old in text, old
        text = text.replace(old, new, 1)
    return text


# Heavier and slipperier, on a slope, with a longer shin, a tail and another timestep
CHANGED_CHEETAH = edited(
    CHEETAH,
    ('settotalmass="14"', 'settotalmass="19"'),
    ('friction=".4 .1 .1"', 'friction=".25 .1 .1"'),
    ('gravity="0 0 -9.81" timestep="0.01"', 'gravity="-0.7 0 -8" timestep="0.008"'),
    ('size="40 40 40"', 'size="40 40 40" euler="0 0.05 0"'),
    ('size="0.046 .106"', 'size="0.04 .14"'),
    ('range="-.785 .785" stiffness="180"', 'range="-.4 .5" stiffness="90" springref=".1"'),
    ('gear="90"', 'gear="110"'),
    (
        '<body name="fthigh"',
        """<body name="tail" pos="-.5 0 .05">
             <joint name="tail" axis="0 1 0" range="-.6 .6" damping="1"/>
             <geom fromto="0 0 0 -.35 0 .1" size=".02" type="capsule"/>
             <geom pos="-.35 0 .1" size=".05"/>
           </body><body name="fthigh" """,
    ),
    ("</actuator>", '<motor joint="tail" gear="25"/></actuator>'),
)

# Not planar, in three trees, and with nearly every feature that the three runners leave out
CONTRAPTION = """
<mujoco model="contraption">
  <compiler eulerseq="zYx"/>
  <option timestep="0.004" gravity="0.4 -0.3 -9" impratio="2"><flag energy="enable"/></option>
  <default>
    <joint damping=".2" armature=".02"/>
    <geom friction=".6" solimp=".7 .9 .02" margin=".002"/>
    <motor ctrlrange="-1 1" gear="12"/>
    <default class="arm">
      <geom type="capsule" size=".05 .15" density="600"/>
      <default class="soft"><geom solref=".05 .8" solimp=".3 .8 .05 .3 3"/></default>
    </default>
  </default>
  <worldbody>
    <geom type="plane" size="5 5 1" zaxis=".05 .03 1"/>
    <geom type="capsule" fromto="-.5 .45 .1 .6 .35 .15" size=".1" priority="1" friction=".3" solref="-3000 -80"/>
    <body name="base" pos="0 0 .3" euler="20 10 -15" childclass="arm">
      <body name="upper" pos=".1 0 .05" quat="2 .3 1 -.2">
        <joint name="shoulder" axis="1 .2 0" pos="0 .02 0" range="-50 70" ref="10" margin=".02"/>
        <joint name="roll" axis="0 1 0" range="-40 40" stiffness="3" springref="15" solreflimit=".03 1.2"/>
        <geom class="soft" pos="0 0 .15"/>
        <body name="elbow" pos="0 0 .3" xyaxes="1 1 0 0 1 1">
          <geom type="sphere" size=".06" mass=".4"/>
          <body name="fore" axisangle="1 2 0 80">
            <joint name="reach" type="slide" axis="0 .3 1" range="-.05 .15" stiffness="20"/>
            <inertial pos=".01 0 .1" mass=".8" fullinertia=".02 .025 .01 .002 -.001 .003"/>
            <geom fromto="0 0 .1 .1 0 .45" condim="1"/>
          </body>
        </body>
      </body>
      <joint name="x" type="slide" axis="1 0 0" range="-.3 .3"/>
      <joint name="z" type="slide" axis="0 .1 1"/>
      <joint name="yaw" axis="0 .2 1"/>
      <geom euler="0 80 10"/>
    </body>
    <body name="bead" pos=".3 -.1 .15">
      <joint type="slide" name="lift" axis="0 0 1"/>
      <geom size=".12" condim="1" solimp=".9 .9 0"/>
    </body>
    <body name="flap" pos="-.3 -.2 .45">
      <joint name="flap" axis="1 0 .3"/>
      <inertial pos="0 .1 0" mass=".5" diaginertia=".01 .004 .012" euler="10 20 30"/>
      <geom type="capsule" fromto="0 0 0 .2 .4 0" size=".04" contype="2" conaffinity="1"/>
    </body>
  </worldbody>
  <contact><exclude body1="flap" body2="upper"/></contact>
  <actuator>
    <motor joint="shoulder"/><motor joint="roll" forcerange="-.5 .8"/><motor joint="reach" gear="30"/>
    <motor joint="x" gear="60"/><motor joint="yaw" ctrllimited="false"/><motor joint="yaw" gear="-2"/>
    <motor joint="flap" gear="3"/>
  </actuator>
</mujoco>
"""

# One joint and no motor: a rod that drops onto a parallel rail
DROP = """
<mujoco>
  <worldbody>
    <geom type="capsule" fromto="-.2 0 0 .5 0 0" size=".1"/>
    <body pos="0 0 .25"><joint type="slide"/><geom type="capsule" fromto="-.4 .05 0 .3 .05 0" size=".1"/></body>
  </worldbody>
</mujoco>
"""

# A free body with a box for a foot, a ball joint, both kinds of tendon and every kind of actuator; and a loose ball
TUMBLER = """
<mujoco model="tumbler">
  <option timestep="0.004" iterations="30"/>
  <default>
    <joint damping=".1" armature=".01"/>
    <tendon solreflimit=".03 1" width=".01"/>
    <general ctrlrange="-1 1"/>
    <default class="servo"><position kp="6" kv=".1" forcerange="-4 3"/></default>
    <default class="ballast"><geom contype="0" conaffinity="0" density="300"/></default>
  </default>
  <worldbody>
    <geom type="plane" size="5 5 1" contype="3"/>
    <site name="hook" pos=".2 0 .8"/>
    <body name="trunk" pos="0 0 .3" xyaxes="-1 .3 .1 0 -1 .4">
      <joint name="root" type="free" stiffness=".5"/>
      <geom type="box" size=".2 .12 .08" pos=".02 0 0" euler="0 10 5" contype="0" conaffinity="2" friction=".7"/>
      <geom class="ballast" type="cylinder" fromto="0 0 0 .1 .1 .2" size=".04"/>
      <geom class="ballast" type="ellipsoid" size=".05 .1 .03" pos="-.1 0 .1" euler="30 0 20"/>
      <geom class="ballast" type="box" fromto="0 0 0 -.1 .1 .1" size=".03"/>
      <geom class="ballast" size=".3" group="6"/>
      <body name="arm" pos=".2 0 .1" euler="10 40 0">
        <joint name="shoulder" type="ball" pos="0 .01 0" range="0 35" stiffness="1"/>
        <geom type="capsule" fromto="0 0 0 0 0 .25" size=".04"/>
        <body pos="0 0 .25">
          <joint name="elbow" axis="0 1 .2" ref="10" springref="30" actuatorfrcrange="-3 2"/>
          <joint name="reach" type="slide" axis="1 0 0" stiffness="100"/>
          <geom type="capsule" fromto="0 0 0 .25 0 0" size=".03"/>
          <site name="hand" pos=".25 0 0"/>
        </body>
      </body>
    </body>
    <body name="ball" pos=".45 0 .5" euler="200 0 30">
      <freejoint/>
      <geom size=".1" density="200"/>
      <site name="knot" pos="0 .1 0"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="linkage" range="-.2 .4" stiffness="2" damping=".05">
      <joint joint="elbow" coef="1"/><joint joint="reach" coef="-2"/>
    </fixed>
    <spatial name="string" range="0 1.5" stiffness="3" damping=".2" springlength=".7 .9">
      <site site="hand"/><site site="hook"/><site site="knot"/>
    </spatial>
  </tendon>
  <actuator>
    <motor joint="root" gear="20 0 30 1 0 -2"/>
    <motor joint="shoulder" gear="3 -2 1"/>
    <position class="servo" joint="elbow" gear="1.5"/>
    <velocity joint="reach" kv="3"/>
    <general tendon="linkage" gainprm="2" biastype="affine" biasprm=".3 -1 -.02"/>
    <motor tendon="string" gear="-2"/>
  </actuator>
</mujoco>
"""

# A limb that folds onto its own parent, under the flags that change what the kernel does
FOLDING = """
<mujoco>
  <option timestep=".01"><flag filterparent="disable" eulerdamp="disable" refsafe="disable" limit="disable"/></option>
  <default><joint axis="0 1 0" damping=".5" armature=".02" range="-5 5"/><geom solref=".016 1" size=".05"/></default>
  <worldbody>
    <body>
      <joint/><geom type="capsule" fromto="-.3 0 0 .3 0 0"/>
      <body pos="0 0 .13"><joint/><geom pos=".25 .01 0"/></body>
    </body>
  </worldbody>
</mujoco>
"""
